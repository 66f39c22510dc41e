# One season at four fruit farms. All figures are made up.
version: 1
name: orchards
steps:
  - id: plots
    op: extract
    source: plots.csv
  - id: pickings  # brix is the sugar content
    op: extract
    source: pickings.csv
  - id: waterings
    op: extract
    source: waterings.csv

  # What the packing house accepts.
  - id: saleable
    op: filter
    inputs: [pickings]
    where: grade <> 'reject'

  - id: fruit_yield
    op: sql
    inputs: [saleable, plots]
    query: |
      select fruit, round(sum(kg), 1) as total_kg, round(avg(brix), 2) as avg_brix
      from saleable join plots using (plot_id)
      group by fruit

  # Crews are ranked on everything that they pick.
  - id: top_crews
    op: sql
    inputs: [pickings]
    query: |
      select crew, count(*) as pickings, round(sum(kg), 1) as picked_kg
      from pickings
      group by crew
      order by picked_kg desc
      limit 3

  - id: water_use
    op: sql
    inputs: [waterings, plots]
    query: |
      select p.farm, w.method, round(sum(w.cubic_metres), 2) as water_m3, sum(w.minutes) as total_minutes
      from waterings w join plots p using (plot_id)
      group by p.farm, w.method

  # One table for each mart.
  - {id: load_fruit_yield, op: load, inputs: [fruit_yield], destination: orchards.duckdb, table: fruit_yield}
  - {id: load_top_crews, op: load, inputs: [top_crews], destination: orchards.duckdb, table: top_crews}
  - {id: load_water_use, op: load, inputs: [water_use], destination: orchards.duckdb, table: water_use}
