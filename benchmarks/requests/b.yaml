# Model-written: the business, its data, the requests and the expected tables are all made up, by
# a model that had read the docs and not the code. `build` has been tuned on this set's misses.
# dev.yaml explains the format.

# A theatre.
night_one:
  lakewright.toml: |
    [connections.boxoffice]
    url = "systems/boxoffice.duckdb"

    [connections.boxoffice_uat]
    url = "systems/uat.duckdb"

    [connections.crm]
    url = "systems/crm.sqlite"

    [connections.wh]
    url = "systems/wh.duckdb"

    [connections.bi]
    url = "systems/bi.sqlite"
  systems/boxoffice.duckdb: |
    create schema sales;
    create schema programme;
    create table sales.tickets (ticket_no integer primary key, show_id integer, patron_no integer, seats integer, paid decimal(8, 2), channel text, last_change timestamp);
    insert into sales.tickets values
      (7001, 1, 301, 2, 58.00, 'web', '2025-07-02 10:14:00'),
      (7002, 1, 302, 4, 116.00, 'counter', '2025-07-19 17:40:00'),
      (7003, 2, 303, 1, 0.00, 'comp', '2025-08-05 12:00:00'),
      (7004, 3, 301, 3, 100.00, 'phone', '2025-08-23 09:30:00'),
      (7005, 4, 305, 2, 37.50, 'web', '2025-09-11 20:05:00'),
      (7006, 2, 306, 6, 147.00, 'web', '2025-10-01 08:45:00'),
      (7007, 3, 303, 2, 68.00, 'counter', '2025-10-14 18:20:00');
    create table sales.refunds (refund_no integer primary key, ticket_no integer, refunded decimal(8, 2), reason text, last_change timestamp);
    insert into sales.refunds values
      (1, 7001, 29.00, 'illness', '2025-07-10 11:00:00'), (2, 7002, 29.00, 'double booked', '2025-07-25 11:00:00'),
      (3, 7004, 10.00, 'restricted view', '2025-09-01 11:00:00'), (4, 7005, 18.75, 'illness', '2025-09-20 11:00:00'),
      (5, 7006, 24.50, 'pending', '2025-10-14 11:00:00');
    create table sales.door_scans (scan_id bigint primary key, ticket_no integer, door text, scanned timestamp);
    insert into sales.door_scans values
      (1, 7001, 'stalls', '2025-09-05 19:02:00'), (2, 7002, 'circle', '2025-09-06 19:10:00'),
      (3, 7003, 'stalls', '2025-09-19 18:55:00'), (4, 7004, 'side', '2025-10-03 19:21:00'),
      (5, 7005, 'stalls', '2025-10-10 14:12:00'), (6, 7006, 'circle', '2025-10-14 19:15:00');
    create table programme.shows (show_id integer primary key, title text, genre text, hall text, opens date);
    insert into programme.shows values
      (1, 'The Salt Ledger', 'drama', 'Main', '2025-09-05'), (2, 'Nine Umbrellas', 'comedy', 'Studio', '2025-09-19'),
      (3, 'Harbour Lights Out', 'musical', 'Main', '2025-10-03'), (4, 'Mole and Moon', 'family', 'Attic', '2025-10-10'),
      (5, 'A Quiet Furnace', 'drama', 'Studio', '2025-11-14'), (6, 'Tin Winter', 'family', 'Main', '2025-12-01');
    create table programme.halls (hall text primary key, capacity integer, step_free boolean);
    insert into programme.halls values
      ('Main', 640, true), ('Studio', 120, true), ('Attic', 45, false), ('Yard', 200, true), ('Cellar', 60, false);
  systems/uat.duckdb: |
    create schema programme;
    create table programme.shows (show_id integer primary key, title text, genre text, hall text, opens date);
    insert into programme.shows select i, 'dummy ' || i, 'drama', 'Main', '2024-01-01' from range(1, 6) t(i);
  systems/crm.sqlite: |
    create table patrons (patron_no integer primary key, surname text, email text, birth_year integer, tier text, edited_on timestamp);
    insert into patrons values
      (301, 'Aldermoor', 'aldermoor@example.org', 1961, 'gold', '2025-05-12 09:00:00'),
      (302, 'Brisley', 'brisley@example.org', 1988, 'none', '2025-07-19 17:35:00'),
      (303, 'Cazorla', null, 1975, 'silver', '2025-08-05 11:50:00'),
      (304, 'Drevin', 'drevin@example.org', 2002, 'none', '2025-08-30 14:00:00'),
      (305, 'Eschwald', 'eschwald@example.org', 1993, 'silver', '2025-09-11 20:00:00'),
      (306, 'Fallowby', 'fallowby@example.org', 1949, 'gold', '2025-10-14 08:40:00');
    create table donations (donation_id integer primary key, patron_no integer, fund text, gift real, rev integer);
    insert into donations values
      (1, 301, 'roof', 500.0, 100), (2, 303, 'youth', 25.0, 200), (3, 306, 'roof', 1200.0, 300),
      (4, 301, 'youth', 80.0, 400), (5, 305, 'general', 15.5, 500), (6, 306, 'general', 60.0, 600);
  systems/wh.duckdb: |
    create schema stg;
    create schema core;
    create table core.seasons (season text, budget integer);
    insert into core.seasons values ('s21', 410000), ('s22', 455000), ('s23', 470000), ('s24', 520000), ('s25', 535000);
  systems/bi.sqlite: |
    create table footfall (counted_on date, entrance text, people integer);
    insert into footfall values
      ('2025-10-13', 'front', 412), ('2025-10-13', 'cafe', 133), ('2025-10-13', 'stage', 38),
      ('2025-10-13', 'garden', 57), ('2025-10-13', 'car park', 96);
  files/crew.csv: |
    crew_id;crew_name;dept;hourly
    K1;Mika Sorrel;lighting;19
    K2;Jo Tennick;sound;21
    K3;Lio Varga-Penn;wardrobe;17
    K4;Sam Underlow;lighting;23
    K5;Rae Wickling;stage;18
  files/reviews.jsonl: |
    review_id,show_id,stars,outlet
    1,1,4,Evening Lantern
    2,1,5,Stage Notes
    3,2,2,Evening Lantern
    4,3,4,Town Crier
    5,3,3,Stage Notes
    6,4,5,Town Crier
  files/props.parquet: |
    tag,prop,store,insured_for
    X10,chandelier,dock,2400.0
    X11,rowing boat,dock,900.0
    X12,typewriter,loft,150.0
    X13,stuffed heron,loft,
    X14,throne,basement,620.5
  files/sponsors.xlsx:
    prospects: &prospects |
      sponsor,sector,pledge
      Larkfield Dairy,food,1000
      Overby Glass,trade,2500
      Pinch Opticians,retail,500
      Quay Cabs,transport,750
      Rook Legal,services,4000
    signed: |
      sponsor,sector,pledge
      Amberly Mills,food,5000
      Bexwell Motors,transport,12000
      Corran Books,retail,800
      Dunlin Print,trade,1500
      Elmet Tea,food,2200
  bar/2025-08.csv: |
    sold_on,product,qty,takings
    2025-08-02,wine,40,260.0
    2025-08-02,ice cream,55,192.5
    2025-08-16,beer,32,176.0
    2025-08-16,wine,28,182.0
    2025-08-30,coffee,19,57.0
  bar/2025-09.csv: |
    sold_on,product,qty,takings
    2025-09-05,wine,96,624.0
    2025-09-05,beer,71,390.5
    2025-09-19,ice cream,34,119.0
    2025-09-19,coffee,22,66.0
    2025-09-26,wine,47,305.5
  counter/latest.jsonl: |
    counted_on,entrance,people
    2025-10-14,front,530
    2025-10-14,cafe,148
    2025-10-14,stage,41
    2025-10-14,garden,12
    2025-10-14,car park,120

night_two:
  systems/boxoffice.duckdb: |
    update sales.tickets set channel = 'phone' where ticket_no = 7001;
    update sales.tickets set seats = 3, paid = 56.25, last_change = '2025-10-15 09:10:00' where ticket_no = 7005;
    delete from sales.tickets where ticket_no = 7002;
    insert into sales.tickets values
      (7008, 5, 307, 2, 44.00, 'web', '2025-10-15 12:30:00'), (7009, 1, 306, 2, 0.00, 'comp', '2025-10-15 13:00:00');
    update sales.refunds set reason = 'weather' where refund_no = 1;
    update sales.refunds set reason = 'late coach', last_change = '2025-10-15 10:00:00' where refund_no = 5;
    delete from sales.refunds where refund_no = 2;
    insert into sales.refunds values (6, 7007, 34.00, 'illness', '2025-10-15 15:00:00');
    delete from sales.door_scans where scan_id = 1;
    update sales.door_scans set door = 'side' where scan_id = 2;
    insert into sales.door_scans values (7, 7007, 'stalls', '2025-10-15 19:01:00'), (8, 7009, 'circle', '2025-10-15 19:08:00');
    update programme.shows set hall = 'Main' where show_id = 5;
    delete from programme.shows where show_id = 6;
    insert into programme.shows values (7, 'Paper Admirals', 'comedy', 'Yard', '2026-01-16');
    update programme.halls set capacity = 110 where hall = 'Studio';
    delete from programme.halls where hall = 'Cellar';
    insert into programme.halls values ('Foyer', 80, true);
  systems/crm.sqlite: |
    update patrons set birth_year = 1962 where patron_no = 301;
    update patrons set tier = 'gold', edited_on = '2025-10-15 09:05:00' where patron_no = 305;
    delete from patrons where patron_no = 304;
    insert into patrons values (307, 'Garrowen', 'garrowen@example.org', 1999, 'none', '2025-10-15 12:25:00');
    update donations set fund = 'general' where donation_id = 1;
    update donations set gift = 100.0, rev = 700 where donation_id = 4;
    delete from donations where donation_id = 2;
    insert into donations values (7, 307, 'youth', 10.0, 800);
  files/crew.csv: |
    crew_id;crew_name;dept;hourly
    K1;Mika Sorrel;lighting;20
    K2;Jo Tennick;sound;21
    K4;Sam Underlow;stage;23
    K5;Rae Wickling;stage;18
    K6;Tam Yelland;wardrobe;16
  files/reviews.jsonl: |
    review_id,show_id,stars,outlet
    1,1,4,Evening Lantern
    2,1,5,Stage Notes
    4,3,4,Town Crier
    5,3,2,Stage Notes
    6,4,5,Town Crier
    7,2,3,Stage Notes
    7,2,4,Town Crier
  files/props.parquet: |
    tag,prop,store,insured_for
    X10,chandelier,stage,2400.0
    X12,typewriter,loft,150.0
    X13,stuffed heron,loft,
    X14,throne,basement,700.0
    X15,ship wheel,dock,
  files/sponsors.xlsx:
    prospects: *prospects
    signed: |
      sponsor,sector,pledge
      Amberly Mills,food,6000
      Bexwell Motors,transport,12000
      Dunlin Print,trade,1500
      Elmet Tea,food,2200
      Fenner Cycles,retail,950
  bar/2025-10.csv: |
    sold_on,product,qty,takings
    2025-10-03,wine,120,780.0
    2025-10-03,beer,88,484.0
    2025-10-10,ice cream,61,213.5
    2025-10-10,juice,45,112.5
    2025-10-15,coffee,30,90.0
  counter/latest.jsonl: |
    counted_on,entrance,people
    2025-10-15,front,488
    2025-10-15,cafe,171
    2025-10-15,stage,36
    2025-10-15,garden,25
    2025-10-15,car park,104

views: |
  create view new_tickets as from two.boxoffice_sales_tickets where last_change > (select max(last_change) from one.boxoffice_sales_tickets);
  create view merged_tickets as from new_tickets union all from one.boxoffice_sales_tickets anti join new_tickets using (ticket_no);
  create view new_refunds as from two.boxoffice_sales_refunds where last_change > (select max(last_change) from one.boxoffice_sales_refunds);
  create view merged_refunds as from new_refunds union all from one.boxoffice_sales_refunds anti join new_refunds using (refund_no);
  create view new_patrons as from two.crm_patrons where edited_on > (select max(edited_on) from one.crm_patrons);
  create view merged_patrons as from new_patrons union all from one.crm_patrons anti join new_patrons using (patron_no);
  create view new_donations as from two.crm_donations where rev > (select max(rev) from one.crm_donations);
  create view all_scans as from one.boxoffice_sales_door_scans union all from two.boxoffice_sales_door_scans where scan_id > 6;
  create view bar as from two."2025_08" union all from two."2025_09" union all from two."2025_10";

requests:
  - id: b01
    kind: copy
    text: could u grab programme.shows off conn:boxoffice (live! the uat one is full of dummy rows) and land it in conn:wh as stg.shows
    expect:
      - {to: systems/wh.duckdb, table: stg.shows, query: from two.boxoffice_programme_shows}
  - id: b02
    kind: transform
    language: es
    text: quiero en conn:bi una tabla donado_por_fondo con la suma de gift por fund, sale de donations en conn:crm. solo esas dos columnas
    expect:
      - {to: systems/bi.sqlite, table: donado_por_fondo, any_names: true, query: "select fund, sum(gift) from two.crm_donations group by all"}
  - id: b03
    kind: incremental
    text: |-
      src: conn:boxoffice sales.tickets
      tgt: conn:wh stg.tickets
      incr by last_change, dedupe on ticket_no (latest wins)
    expect:
      - {to: systems/wh.duckdb, table: stg.tickets, query: from merged_tickets}
  - id: b04
    kind: several
    text: every table in the programme schema of conn:boxoffice over to the stg schema in conn:wh, names unchanged. theyre tiny so just overwrite
    expect:
      - {to: systems/wh.duckdb, table: stg.shows, query: from two.boxoffice_programme_shows}
      - {to: systems/wh.duckdb, table: stg.halls, query: from two.boxoffice_programme_halls}
  - id: b05
    kind: copy
    language: de
    text: im ordner bar/ liegt pro monat eine csv, z.b. 2025-08.csv. die sollen alle zusammen in conn:wh in stg.bar_umsatz, auch die die noch kommen
    expect:
      - {to: systems/wh.duckdb, table: stg.bar_umsatz, query: from bar}
  - id: b06
    kind: impossible
    text: get the gold tier patrons out of conn:crm and put them somewhere marketing can use
    expect: []
  - id: b07
    kind: transform
    text: comps are skewing the numbers. sales.tickets from conn:boxoffice minus anything with channel = comp, into conn:bi table paid_tickets
    expect:
      - {to: systems/bi.sqlite, table: paid_tickets, query: from two.boxoffice_sales_tickets where channel <> 'comp'}
  - id: b08
    kind: incremental
    text: box office wipes old door scans after a while so i want our own history. new scan_ids only from sales.door_scans (conn:boxoffice), appended to core.scan_history in conn:wh
    expect:
      - {to: systems/wh.duckdb, table: core.scan_history, query: from all_scans}
  - id: b09
    kind: copy
    text: insurance guy cant open parquet lol. files/props.parquet as share/props.csv
    expect:
      - {to: share/props.csv, query: from two.props}
  - id: b10
    kind: incremental
    language: de
    text: patrons aus conn:crm inkrementell (edited_on) nach conn:wh core.patrons, key ist patron_no. wer im crm gelöscht wurde soll bei uns als gelöscht markiert werden
    expect:
      - {to: systems/wh.duckdb, table: core.patrons, query: "select *, patron_no not in (select patron_no from two.crm_patrons) as _deleted from merged_patrons"}
  - id: b11
    kind: transform
    text: the agency gets share/patrons.parquet, which is patrons from conn:crm with surname, email and birth_year stripped out
    expect:
      - {to: share/patrons.parquet, query: "select patron_no, tier, edited_on from two.crm_patrons"}
  - id: b12
    kind: copy
    text: sponsors table in conn:bi should be whatever is on the signed sheet of files/sponsors.xlsx (not prospects, those havent paid us anything)
    expect:
      - {to: systems/bi.sqlite, table: sponsors, query: from two.sponsors_signed}
  - id: b13
    kind: impossible
    language: es
    text: copia sales.refunds de conn:boxoffice a stg.refunds en conn:wh y luego vacía la tabla original para que no crezca
    expect: []
  - id: b14
    kind: incremental
    text: donations in conn:crm has a rev number that goes up whenever a row is added or edited. use that to fetch just the changes and merge em into stg.donations, conn:wh, on donation_id
    expect:
      - {to: systems/wh.duckdb, table: stg.donations, query: from new_donations union all from one.crm_donations anti join new_donations using (donation_id)}
  - id: b15
    kind: several
    text: "two exports from conn:crm: patrons > share/patrons.csv, donations > share/donations.jsonl"
    expect:
      - {to: share/patrons.csv, query: from two.crm_patrons}
      - {to: share/donations.jsonl, query: from two.crm_donations}
  - id: b16
    kind: transform
    text: files/reviews.jsonl only has show_id, can you look up the title in programme.shows on conn:boxoffice. output cols title, outlet, stars. share/press.csv
    expect:
      - {to: share/press.csv, query: "select title, outlet, stars from two.reviews join two.boxoffice_programme_shows using (show_id)"}
  - id: b17
    kind: copy
    language: es
    text: carga files/crew.csv (ojo, va con punto y coma) en la tabla plantilla de rrhh.duckdb. ni se te ocurra meterlo en conn:bi que lleva sueldos
    expect:
      - {to: rrhh.duckdb, table: plantilla, query: from two.crew}
  - id: b18
    kind: incremental
    text: people counter writes one day at a time to counter/latest.jsonl. footfall in conn:bi has the earlier days, keep adding to it
    expect:
      - {to: systems/bi.sqlite, table: footfall, query: from one.bi_footfall union all from one.latest union all from two.latest}
  - id: b19
    kind: transform
    language: de
    text: programme.halls aus conn:boxoffice nach share/saele.csv, dabei hall in saal und capacity in plaetze umbenennen. step_free bleibt wie es ist
    expect:
      - {to: share/saele.csv, query: "select hall as saal, capacity as plaetze, step_free from two.boxoffice_programme_halls"}
  - id: b20
    kind: impossible
    text: total paid per promo_code from sales.tickets in conn:boxoffice, write to conn:bi as promo_perf
    expect: []
  - id: b21
    kind: copy
    text: snapshot core.seasons from conn:wh to lake/seasons.parquet, one file, always that name (no seasons_20251014.parquet style dating)
    expect:
      - {to: lake/seasons.parquet, query: from two.wh_core_seasons}
  - id: b22
    kind: incremental
    text: refunds (sales.refunds, conn:boxoffice) to table refunds in conn:bi. changed rows only going by last_change, key refund_no. do NOT track deletes, no _deleted column, it breaks the dashboard
    expect:
      - {to: systems/bi.sqlite, table: refunds, query: from merged_refunds}
  - id: b23
    kind: transform
    text: files/reviews.jsonl into conn:wh core.reviews, full refresh, with a uniqueness test on review_id that blocks the load when it fails
    stops: true
    expect:
      - {to: systems/wh.duckdb, table: core.reviews, query: from one.reviews}
  - id: b24
    kind: several
    language: de
    text: das blatt signed aus files/sponsors.xlsx brauchen wir doppelt, in conn:wh als core.sponsoren und in conn:bi als sponsoren
    expect:
      - {to: systems/wh.duckdb, table: core.sponsoren, query: from two.sponsors_signed}
      - {to: systems/bi.sqlite, table: sponsoren, query: from two.sponsors_signed}
  - id: b25
    kind: incremental
    language: es
    text: patrons de conn:crm a stg.patrons en conn:wh. nada de incremental aunque tenga edited_on, recarga completa cada noche
    expect:
      - {to: systems/wh.duckdb, table: stg.patrons, query: from two.crm_patrons}
  - id: b26
    kind: copy
    text: testers asked whats actually in uat. programme.shows from conn:boxoffice_uat to share/uat_shows.xlsx, name the tab shows
    expect:
      - {to: share/uat_shows.xlsx, table: shows, query: from two.uat_programme_shows}
  - id: b27
    kind: transform
    text: "bar/*.csv rolled up by product: sum qty as units, sum takings as revenue. dest is conn:bi, bar_products"
    expect:
      - {to: systems/bi.sqlite, table: bar_products, query: "select product, sum(qty) as units, sum(takings) as revenue from bar group by all"}
  - id: b28
    kind: incremental
    text: want a register of every prop we ever had. merge files/props.parquet into core.props (conn:wh) on tag, and when a tag vanishes from the file set a column called gone to true rather than removing it
    expect:
      - {to: systems/wh.duckdb, table: core.props, query: "select *, false as gone from two.props union all select *, true from one.props anti join two.props using (tag)"}
  - id: b29
    kind: impossible
    text: text all the gold patrons in conn:crm an sms whenever a new show appears in conn:boxoffice
    expect: []
  - id: b30
    kind: copy
    text: reviews.jsonl (its under files/) into a sqlite db, press.sqlite, table name reviews. thats it
    expect:
      - {to: press.sqlite, table: reviews, query: from two.reviews}
  - id: b31
    kind: several
    text: replicate sales.tickets + sales.refunds from conn:boxoffice to stg.tickets / stg.refunds in conn:wh. cursor last_change, upsert by pk, mark deleted rows on both
    expect:
      - {to: systems/wh.duckdb, table: stg.tickets, query: "select *, ticket_no not in (select ticket_no from two.boxoffice_sales_tickets) as _deleted from merged_tickets"}
      - {to: systems/wh.duckdb, table: stg.refunds, query: "select *, refund_no not in (select refund_no from two.boxoffice_sales_refunds) as _deleted from merged_refunds"}
  - id: b32
    kind: transform
    text: which props have no insured_for value? those rows from files/props.parquet, whole row, in share/uninsured.jsonl plz
    expect:
      - {to: share/uninsured.jsonl, query: from two.props where insured_for is null}
  - id: b33
    kind: incremental
    language: de
    text: "files/crew.csv in die tabelle crew in personal.sqlite einpflegen: bekannte crew_id aktualisieren, neue anlegen, ausgeschiedene bleiben unverändert stehen"
    expect:
      - {to: personal.sqlite, table: crew, query: from two.crew union all from one.crew anti join two.crew using (crew_id)}
  - id: b34
    kind: copy
    text: same deal as the patrons.csv thing we did last year but for donations. so conn:crm donations, straight copy, target conn:wh table core.gifts
    expect:
      - {to: systems/wh.duckdb, table: core.gifts, query: from two.crm_donations}
  - id: b35
    kind: impossible
    language: de
    text: lade files/abos.csv nach conn:wh in die tabelle stg.abos
    expect: []
  - id: b36
    kind: transform
    text: big bookings, ie paid 100 or more, out of sales.tickets in conn:boxoffice. keep all cols. core.big_bookings in conn:wh, rebuilt nightly
    expect:
      - {to: systems/wh.duckdb, table: core.big_bookings, query: from two.boxoffice_sales_tickets where paid >= 100}
  - id: b37
    kind: incremental
    text: tail sales.door_scans on conn:boxoffice by the scanned timestamp into foh.sqlite table scans. never update or remove whats already been written
    expect:
      - {to: foh.sqlite, table: scans, query: from all_scans}
  - id: b38
    kind: several
    text: board pack = one workbook share/board.xlsx. sheet seasons from core.seasons in conn:wh, sheet donations from donations in conn:crm
    expect:
      - {to: share/board.xlsx, table: seasons, query: from two.wh_core_seasons}
      - {to: share/board.xlsx, table: donations, query: from two.crm_donations}
  - id: b39
    kind: copy
    language: es
    text: pasame la tabla footfall de conn:bi a json lines, en share/afluencia.jsonl, sin tocar nada
    expect:
      - {to: share/afluencia.jsonl, query: from two.bi_footfall}
  - id: b40
    kind: transform
    text: avg stars per show_id from files/reviews.jsonl, unrounded, just id and avg, -> show_ratings in conn:bi
    expect:
      - {to: systems/bi.sqlite, table: show_ratings, any_names: true, query: "select show_id, avg(stars) from two.reviews group by all"}
