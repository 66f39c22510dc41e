# Model-written: the business, its data, the requests and the expected tables are all made up, by
# a model that had read the docs and not the code. All sets here have been used for tuning.
#
#   python -m benchmarks.build_requests dev results.jsonl
#
# night_one, night_two   by path: SQL for a database, and the whole content for any other file.
#                        Parquet, JSON Lines and each sheet of a workbook are given as CSV.
# views                  DuckDB SQL that the expected queries share. The schemas `one` and `two` hold
#                        each night's sources, as FILE or FILE_TABLE, with no folder or extension.
# requests
#   expect               the tables after night two; none if a question or a refusal is right
#     to, table, query   the file, the table or sheet in it, and its rows
#     any_names          the request leaves the columns' names open, so they are matched by value
#   stops                night two breaks a check that the request asks for, and must stop there
#
# On night two, an old row of each table with a cursor changes while its cursor does not. The scorer
# has cursors remember only their last value, so a load by cursor misses that change, and a load that
# reads everything sees it.

# A bicycle rental.
night_one:
  lakewright.toml: |
    [connections.app]
    url = "db/app.sqlite"

    [connections.app_staging]
    url = "db/app_staging.sqlite"

    [connections.dwh]
    url = "db/dwh.duckdb"

    [connections.reports]
    url = "db/reports.duckdb"
  db/app.sqlite: |
    create table riders (rider_id integer primary key, name text, email text, city text, plan text, updated_at timestamp);
    insert into riders values
      (1, 'Ada Fernwick', 'ada@example.com', 'Leeds', 'annual', '2025-01-04 09:00:00'),
      (2, 'Bo Tarnley', 'bo@example.com', 'York', 'day', '2025-01-20 10:30:00'),
      (3, 'Cleo Marsk', 'cleo@example.com', 'Leeds', 'monthly', '2025-02-02 08:15:00'),
      (4, 'Dov Ellery', null, 'Hull', 'day', '2025-02-18 17:45:00'),
      (5, 'Esme Quill', 'esme@example.com', 'York', 'annual', '2025-03-01 12:00:00'),
      (6, 'Finn Orrow', 'finn@example.com', 'Hull', 'monthly', '2025-03-09 19:20:00');
    create table rides (ride_id integer primary key, rider_id integer, station_id integer, minutes integer, fare real, status text, updated_at timestamp);
    insert into rides values
      (101, 1, 1, 12, 2.4, 'finished', '2025-01-06 08:12:00'),
      (102, 2, 3, 45, 7.5, 'finished', '2025-01-21 14:40:00'),
      (103, 3, 2, 2, 0.0, 'cancelled', '2025-02-03 07:55:00'),
      (104, 1, 1, 31, 5.2, 'finished', '2025-02-14 18:05:00'),
      (105, 5, 4, 64, 10.8, 'finished', '2025-03-02 11:30:00'),
      (106, 6, 5, 30, 5.0, 'finished', '2025-03-08 16:10:00'),
      (107, 3, 2, 9, 1.8, 'open', '2025-03-09 22:50:00');
    create table dock_events (event_id integer primary key, station_id integer, kind text, logged_at timestamp);
    insert into dock_events values
      (1, 1, 'unlock', '2025-03-01 08:00:00'), (2, 1, 'lock', '2025-03-02 08:12:00'),
      (3, 3, 'unlock', '2025-03-04 13:55:00'), (4, 2, 'fault', '2025-03-06 07:50:00'),
      (5, 4, 'unlock', '2025-03-08 10:26:00'), (6, 5, 'lock', '2025-03-09 16:10:00');
  db/app_staging.sqlite: |
    create table riders (rider_id integer primary key, name text, email text, city text, plan text, updated_at timestamp);
    insert into riders values
      (1, 'Test One', 't1@example.com', 'Leeds', 'day', '2024-11-01 00:00:00'),
      (2, 'Test Two', 't2@example.com', 'Leeds', 'day', '2024-11-02 00:00:00'),
      (3, 'Test Three', 't3@example.com', 'York', 'day', '2024-11-03 00:00:00'),
      (4, 'Test Four', 't4@example.com', 'York', 'day', '2024-11-04 00:00:00'),
      (5, 'Test Five', 't5@example.com', 'Hull', 'day', '2024-11-05 00:00:00');
  db/dwh.duckdb: |
    create schema raw;
    create schema finance;
    create table finance.payouts (payout_id bigint, paid_on date, amount double);
    insert into finance.payouts values
      (1, '2025-03-04', 310.5), (2, '2025-03-05', 288.0), (3, '2025-03-06', 402.25),
      (4, '2025-03-07', 150.0), (5, '2025-03-08', 377.75);
  db/reports.duckdb: |
    create table targets (city text, rides bigint);
    insert into targets values ('Leeds', 900), ('York', 600), ('Hull', 350), ('Ripon', 80), ('Selby', 60);
  stations.csv: |
    station_id,station_name,district,docks
    1,Corn Market,centre,24
    2,Canal Wharf,south,12
    3,Old Gate,centre,18
    4,Racecourse,north,30
    5,Ferry Steps,south,8
  bikes.parquet: |
    bike_id,model,electric,km,bought_on
    11,Sprint,true,1820.5,2023-04-02
    12,Sprint,true,640.0,2024-05-19
    13,Town,false,3304.2,2022-03-11
    14,Town,false,2210.9,2022-03-11
    15,Cargo,true,410.3,2024-09-30
  repairs.jsonl: |
    repair_id,bike_id,part,cost,state
    1,13,chain,18.5,done
    2,11,battery,240.0,waiting
    3,14,tyre,22.0,done
    4,13,tyre,22.0,done
    5,15,brake,35.25,waiting
  tariffs.xlsx:
    archive: &old_tariffs |
      tariff,unlock_fee,per_minute
      day,0.8,0.12
      monthly,0.4,0.08
      annual,0.0,0.06
      student,0.2,0.05
      tourist,1.5,0.15
    current: |
      tariff,unlock_fee,per_minute
      day,1.0,0.15
      monthly,0.5,0.1
      annual,0.0,0.08
      student,0.25,0.06
      tourist,2.0,0.2
  invoices/inv_2025_01.csv: |
    invoice_no,rider_id,issued_on,total
    R-001,1,2025-01-05,89.0
    R-002,2,2025-01-21,7.5
    R-003,3,2025-01-22,12.0
    R-004,4,2025-01-28,4.2
    R-005,6,2025-01-31,12.0
  invoices/inv_2025_02.csv: |
    invoice_no,rider_id,issued_on,total
    R-006,1,2025-02-14,5.2
    R-007,4,2025-02-18,6.6
    R-008,3,2025-02-22,12.0
    R-009,2,2025-02-25,3.9
    R-010,6,2025-02-28,12.0
  drop/payouts_today.csv: |
    payout_id,paid_on,amount
    6,2025-03-09,120.0
    7,2025-03-09,75.5
    8,2025-03-09,61.25
    9,2025-03-09,18.0
    10,2025-03-09,204.0

night_two:
  db/app.sqlite: |
    update riders set city = 'Ripon' where rider_id = 1;
    update riders set plan = 'annual', updated_at = '2025-03-10 09:00:00' where rider_id = 3;
    delete from riders where rider_id = 4;
    insert into riders values (7, 'Gus Pellam', 'gus@example.com', 'Leeds', 'day', '2025-03-10 11:00:00');
    update rides set fare = 2.0 where ride_id = 101;
    update rides set status = 'finished', minutes = 38, fare = 6.3, updated_at = '2025-03-10 00:20:00' where ride_id = 107;
    delete from rides where ride_id = 102;
    insert into rides values
      (108, 7, 3, 20, 4.0, 'finished', '2025-03-10 12:00:00'),
      (109, 2, 4, 1, 0.5, 'cancelled', '2025-03-10 15:00:00');
    delete from dock_events where event_id = 1;
    update dock_events set kind = 'fault' where event_id = 2;
    insert into dock_events values (7, 3, 'unlock', '2025-03-10 11:40:00'), (8, 2, 'lock', '2025-03-10 12:00:00');
  stations.csv: |
    station_id,station_name,district,docks
    1,Corn Market,centre,28
    2,Canal Wharf,south,12
    3,Old Gate,centre,18
    4,Racecourse,north,30
    6,Mill Yard,north,16
  bikes.parquet: |
    bike_id,model,electric,km,bought_on
    11,Sprint,true,1851.0,2023-04-02
    12,Sprint,true,640.0,2024-05-19
    14,Town,false,2230.4,2022-03-11
    15,Cargo,true,410.3,2024-09-30
    16,Town,false,3.1,2025-03-10
  repairs.jsonl: |
    repair_id,bike_id,part,cost,state
    2,11,battery,255.0,done
    3,14,tyre,22.0,done
    4,13,tyre,22.0,done
    5,15,brake,35.25,waiting
    6,12,brake,-31.0,waiting
  tariffs.xlsx:
    archive: *old_tariffs
    current: |
      tariff,unlock_fee,per_minute
      day,1.2,0.15
      monthly,0.5,0.1
      annual,0.0,0.08
      student,0.25,0.06
      weekend,0.75,0.12
  invoices/inv_2025_03.csv: |
    invoice_no,rider_id,issued_on,total
    R-011,5,2025-03-01,89.0
    R-012,5,2025-03-02,10.8
    R-013,6,2025-03-08,5.0
    R-014,3,2025-03-10,89.0
    R-015,7,2025-03-10,4.0
  drop/payouts_today.csv: |
    payout_id,paid_on,amount
    11,2025-03-10,98.0
    12,2025-03-10,143.5
    13,2025-03-10,12.75
    14,2025-03-10,66.0
    15,2025-03-10,230.0

views: |
  create view new_riders as from two.app_riders where updated_at > (select max(updated_at) from one.app_riders);
  create view merged_riders as from new_riders union all from one.app_riders anti join new_riders using (rider_id);
  create view new_rides as from two.app_rides where updated_at > (select max(updated_at) from one.app_rides);
  create view merged_rides as from new_rides union all from one.app_rides anti join new_rides using (ride_id);

requests:
  - id: dev01
    kind: copy
    text: pls get stations.csv into conn:dwh as table stations. NOT conn:reports, thats the one the board looks at
    expect:
      - {to: db/dwh.duckdb, table: stations, query: from two.stations}
  - id: dev02
    kind: incremental
    text: rides from conn:app -> conn:dwh raw.rides, only pick up whats changed since last run (updated_at), upsert on ride_id
    expect:
      - {to: db/dwh.duckdb, table: raw.rides, query: from merged_rides}
  - id: dev03
    kind: transform
    language: de
    text: brauche die riders aus conn:app als export/riders.csv, aber ohne name und email (datenschutz...)
    expect:
      - {to: export/riders.csv, query: "select * exclude (name, email) from two.app_riders"}
  - id: dev04
    kind: impossible
    text: move the cancelled rides from conn:app to conn:dwh table cancelled_rides and then delete them from the app db, its getting slow
    expect: []
  - id: dev05
    kind: several
    text: fresh copy of riders + rides from conn:app into the raw schema of conn:dwh each night, same names. dont need dock_events
    expect:
      - {to: db/dwh.duckdb, table: raw.riders, query: from two.app_riders}
      - {to: db/dwh.duckdb, table: raw.rides, query: from two.app_rides}
  - id: dev06
    kind: copy
    text: theres a folder invoices/ with one csv per month (inv_2025_01.csv, inv_2025_02.csv and so on, more keep coming). want all of it in one table invoices in billing.duckdb
    expect:
      - {to: billing.duckdb, table: invoices, query: from two.inv_2025_01 union all from two.inv_2025_02 union all from two.inv_2025_03}
  - id: dev07
    kind: incremental
    language: es
    text: dock_events de conn:app es un log, solo hay q añadir las filas nuevas segun event_id a la tabla dock_events de conn:dwh. lo ya cargado no se toca
    expect:
      - {to: db/dwh.duckdb, table: dock_events, query: from one.app_dock_events union all from two.app_dock_events where event_id > 6}
  - id: dev08
    kind: transform
    text: total repair cost per part from repairs.jsonl, just the 2 cols, stick it in conn:reports as cost_by_part
    expect:
      - {to: db/reports.duckdb, table: cost_by_part, any_names: true, query: "select part, sum(cost) from two.repairs group by part"}
  - id: dev09
    kind: incremental
    text: |-
      sync riders (conn:app) to raw.riders in conn:dwh incrementaly on updated_at, pk is rider_id.
      ppl do close their accounts - keep those rows but flag them as deleted
    expect:
      - {to: db/dwh.duckdb, table: raw.riders, query: "select *, rider_id not in (select rider_id from two.app_riders) as _deleted from merged_riders"}
  - id: dev10
    kind: copy
    language: de
    text: das blatt current aus tariffs.xlsx bitte nach pricing.sqlite, tabelle soll tarife heissen. archive interessiert keinen
    expect:
      - {to: pricing.sqlite, table: tarife, query: from two.tariffs_current}
  - id: dev11
    kind: transform
    text: finished rides only (status col) from conn:app rides, dump to export/finished_rides.parquet, overwrite each time
    expect:
      - {to: export/finished_rides.parquet, query: from two.app_rides where status = 'finished'}
  - id: dev12
    kind: impossible
    text: can you load bikes.parquet every night, thx
    expect: []
  - id: dev13
    kind: incremental
    text: drop/payouts_today.csv gets replaced every day w/ just that days payouts. tack them onto the existing finance.payouts in conn:dwh, dont lose whats there
    expect:
      - {to: db/dwh.duckdb, table: finance.payouts, query: from one.dwh_finance_payouts union all from one.payouts_today union all from two.payouts_today}
  - id: dev14
    kind: copy
    text: we have conn:app_staging and conn:app, i mean the real one not staging. riders table to export/riders_full.jsonl as is
    expect:
      - {to: export/riders_full.jsonl, query: from two.app_riders}
  - id: dev15
    kind: several
    language: es
    text: copia bikes.parquet a dos sitios porfa, a la tabla bikes de conn:dwh y tambien a export/bikes.csv para los del taller
    expect:
      - {to: db/dwh.duckdb, table: bikes, query: from two.bikes}
      - {to: export/bikes.csv, query: from two.bikes}
  - id: dev16
    kind: transform
    text: take rides in conn:app and add station_name from stations.csv (station_id on both), nothing else from that file. keep the ride even if the station is gone. goes to conn:reports, rides_named
    expect:
      - {to: db/reports.duckdb, table: rides_named, query: "select r.*, station_name from two.app_rides r left join two.stations using (station_id)"}
  - id: dev17
    kind: incremental
    text: i know rides has an updated_at but i dont trust it, so no incremental stuff. full reload evry night from conn:app into conn:dwh table rides_full
    expect:
      - {to: db/dwh.duckdb, table: rides_full, query: from two.app_rides}
  - id: dev18
    kind: copy
    text: repairs.jsonl as parquet pls -> lake/repairs.parquet
    expect:
      - {to: lake/repairs.parquet, query: from two.repairs}
  - id: dev19
    kind: impossible
    language: es
    text: de stations.csv quedate con las que tengan postcode que empiece por LS y guardalas en conn:dwh, tabla stations_ls
    expect: []
  - id: dev20
    kind: transform
    text: load repairs.jsonl to conn:dwh table repairs but fail the whole thing if any cost is negative, id rather have yesterdays data than garbage
    stops: true
    expect:
      - {to: db/dwh.duckdb, table: repairs, query: from one.repairs}
  - id: dev21
    kind: incremental
    language: de
    text: bikes.parquet per upsert (schlüssel bike_id) in die tabelle fleet in fleet.sqlite. räder die aus der datei verschwinden einfach drin lassen, nicht löschen und auch nicht markieren
    expect:
      - {to: fleet.sqlite, table: fleet, query: from two.bikes union all from one.bikes anti join two.bikes using (bike_id)}
  - id: dev22
    kind: several
    text: "set up ops.duckdb for the workshop guys: stations.csv as stations, repairs.jsonl as repair_log, and bikes.parquet as bikes. plain copies"
    expect:
      - {to: ops.duckdb, table: stations, query: from two.stations}
      - {to: ops.duckdb, table: repair_log, query: from two.repairs}
      - {to: ops.duckdb, table: bikes, query: from two.bikes}
  - id: dev23
    kind: copy
    text: finance wants excel again. finance.payouts from conn:dwh into export/payouts.xlsx, sheet payouts (last time someone called it payouts_final_v2.xlsx, lets not)
    expect:
      - {to: export/payouts.xlsx, table: payouts, query: from two.dwh_finance_payouts}
  - id: dev24
    kind: transform
    text: stations.csv into conn:reports tbl dim_station, rename station_name to name and docks to capacity, rest stays
    expect:
      - {to: db/reports.duckdb, table: dim_station, query: "select station_id, station_name as name, district, docks as capacity from two.stations"}
