# Reporting for a coastal ferry line. All figures are made up.
version: 1
name: ferries
steps:
  - {id: ports, op: extract, source: ports.csv}
  - {id: sailings, op: extract, source: sailings.csv}  # port_id is the port of departure
  - {id: repairs, op: extract, source: repairs.csv}

  # Traffic by the coast that a sailing leaves from.
  - id: coast_traffic
    op: sql
    inputs: [sailings, ports]
    query: |
      select p.coast, count(*) as sailings, sum(s.passengers) as passengers
      from sailings s join ports p on s.port_id = p.port_id
      group by p.coast
      order by p.coast

  # A cancelled sailing has no delay recorded.
  - id: punctuality
    op: sql
    inputs: [sailings]
    query: |
      select vessel, round(avg(delay_minutes), 1) as avg_delay,
             count(*) filter (where delay_minutes > 15) as late_sailings
      from sailings
      where status <> 'cancelled'
      group by vessel

  # Read at the fleet meeting.
  - id: costliest_repairs
    op: sql
    inputs: [repairs]
    query: select repair_id, vessel, system, cost from repairs order by cost desc limit 5

  - {id: save_coast_traffic, op: load, inputs: [coast_traffic], destination: ferries.duckdb, table: coast_traffic}
  - {id: save_punctuality, op: load, inputs: [punctuality], destination: ferries.duckdb, table: punctuality}
  - {id: save_costliest_repairs, op: load, inputs: [costliest_repairs], destination: ferries.duckdb, table: costliest_repairs}
