# These cases are model-written, blind to the implementation.
a:
  - plan: ferries.yaml
    request: "Cancelled sailings shouldn't count in coast_traffic."
    step: coast_traffic
    query: "select p.coast, count(*) as sailings, sum(s.passengers) as passengers from sailings s join ports p on s.port_id = p.port_id where s.status <> 'cancelled' group by p.coast order by p.coast"
  - plan: ferries.yaml
    request: "From now on a sailing only counts as late when it is more than 25 minutes behind."
    step: punctuality
    query: "select vessel, round(avg(delay_minutes), 1) as avg_delay, count(*) filter (where delay_minutes > 25) as late_sailings from sailings where status <> 'cancelled' group by vessel"
  - plan: ferries.yaml
    request: "make costliest_repairs a top 8"
    step: costliest_repairs
    query: "select repair_id, vessel, system, cost from repairs order by cost desc limit 8"
  - plan: ferries.yaml
    request: "Could you add each vessel's longest delay to punctuality? Call it worst_delay."
    step: punctuality
    query: "select vessel, round(avg(delay_minutes), 1) as avg_delay, count(*) filter (where delay_minutes > 15) as late_sailings, max(delay_minutes) as worst_delay from sailings where status <> 'cancelled' group by vessel"
  - plan: ferries.yaml
    request: "Break coast_traffic down by vessel as well as by coast."
    step: coast_traffic
    query: "select p.coast, s.vessel, count(*) as sailings, sum(s.passengers) as passengers from sailings s join ports p on s.port_id = p.port_id group by p.coast, s.vessel order by p.coast, s.vessel"
  - plan: orchards.yaml
    request: "The packing house has stopped taking grade C, so it is no longer saleable either."
    step: saleable
    query: "select * from pickings where grade not in ('reject', 'C')"
  - plan: orchards.yaml
    request: "In fruit_yield, round the average brix to one decimal place."
    step: fruit_yield
    query: "select fruit, round(sum(kg), 1) as total_kg, round(avg(brix), 1) as avg_brix from saleable join plots using (plot_id) group by fruit"
  - plan: orchards.yaml
    request: "Rename picked_kg to harvest_kg in top_crews."
    step: top_crews
    query: "select crew, count(*) as pickings, round(sum(kg), 1) as harvest_kg from pickings group by crew order by harvest_kg desc limit 3"
  - plan: orchards.yaml
    request: "water_use should only cover waterings on or after 1 July 2024."
    step: water_use
    query: "select p.farm, w.method, round(sum(w.cubic_metres), 2) as water_m3, sum(w.minutes) as total_minutes from waterings w join plots p using (plot_id) where w.watered_on >= date '2024-07-01' group by p.farm, w.method"
  - plan: orchards.yaml
    request: "Leave out of fruit_yield any fruit whose total comes to less than 1000 kg."
    step: fruit_yield
    query: "select fruit, round(sum(kg), 1) as total_kg, round(avg(brix), 2) as avg_brix from saleable join plots using (plot_id) group by fruit having sum(kg) >= 1000"
b:
  - plan: ferries.yaml
    request: "I only want unplanned repairs in costliest_repairs."
    step: costliest_repairs
    query: "select repair_id, vessel, system, cost from repairs where not planned order by cost desc limit 5"
  - plan: ferries.yaml
    request: "Switch avg_delay in punctuality from the mean to the median, keeping the column name."
    step: punctuality
    query: "select vessel, round(median(delay_minutes), 1) as avg_delay, count(*) filter (where delay_minutes > 15) as late_sailings from sailings where status <> 'cancelled' group by vessel"
  - plan: ferries.yaml
    request: "Next to the passenger total for each coast, we also need the number of cars carried, as total_cars."
    step: coast_traffic
    query: "select p.coast, count(*) as sailings, sum(s.passengers) as passengers, sum(s.cars) as total_cars from sailings s join ports p on s.port_id = p.port_id group by p.coast order by p.coast"
  - plan: ferries.yaml
    request: "drop the system column from costliest_repairs"
    step: costliest_repairs
    query: "select repair_id, vessel, cost from repairs order by cost desc limit 5"
  - plan: ferries.yaml
    request: "Diverted sailings skew the punctuality mart. Exclude those too."
    step: punctuality
    query: "select vessel, round(avg(delay_minutes), 1) as avg_delay, count(*) filter (where delay_minutes > 15) as late_sailings from sailings where status not in ('cancelled', 'diverted') group by vessel"
  - plan: orchards.yaml
    request: "To be saleable, a picking must now also weigh at least 100 kg."
    step: saleable
    query: "select * from pickings where grade <> 'reject' and kg >= 100"
  - plan: orchards.yaml
    request: "Show just the best two crews instead of three."
    step: top_crews
    query: "select crew, count(*) as pickings, round(sum(kg), 1) as picked_kg from pickings group by crew order by picked_kg desc limit 2"
  - plan: orchards.yaml
    request: "We don't need water_use split by method any more; one row per farm is enough."
    step: water_use
    query: "select p.farm, round(sum(w.cubic_metres), 2) as water_m3, sum(w.minutes) as total_minutes from waterings w join plots p using (plot_id) group by p.farm"
  - plan: orchards.yaml
    request: "Can total_kg in fruit_yield be rounded to whole kilos?"
    step: fruit_yield
    query: "select fruit, round(sum(kg), 0) as total_kg, round(avg(brix), 2) as avg_brix from saleable join plots using (plot_id) group by fruit"
  - plan: orchards.yaml
    request: "In water_use, keep only the farm and method combinations that used more than 50 cubic metres in total."
    step: water_use
    query: "select p.farm, w.method, round(sum(w.cubic_metres), 2) as water_m3, sum(w.minutes) as total_minutes from waterings w join plots p using (plot_id) group by p.farm, w.method having sum(w.cubic_metres) > 50"
