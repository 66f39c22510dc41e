# Model-written: the business, its data, the requests and the expected tables are all made up, by
# a model that had read the docs and not the code. `build` has been tuned on this set's misses.
# dev.yaml explains the format.

# A veterinary practice.
night_one:
  lakewright.toml: |
    [connections.pms]
    url = "data/practice.sqlite"

    [connections.pms_old]
    url = "data/legacy.sqlite"

    [connections.lab]
    url = "data/lab.duckdb"

    [connections.analytics]
    url = "data/analytics.duckdb"

    [connections.portal]
    url = "data/portal.sqlite"
  data/practice.sqlite: |
    create table owners (owner_id integer primary key, full_name text, phone text, town text, newsletter integer, modified timestamp);
    insert into owners values
      (1, 'Ilse Brandwick', 'ext 101', 'Ashby', 1, '2025-02-03 09:10:00'),
      (2, 'Tomo Verrill', 'ext 102', 'Kelham', 0, '2025-02-27 15:00:00'),
      (3, 'Nuria Oxlade', null, 'Ashby', 1, '2025-03-15 11:25:00'),
      (4, 'Pell Harrowby', 'ext 104', 'Stow', 0, '2025-04-08 08:40:00'),
      (5, 'Wren Calloby', 'ext 105', 'Kelham', 1, '2025-05-19 13:05:00'),
      (6, 'Osk Limmer', 'ext 106', 'Stow', 1, '2025-06-02 16:30:00');
    create table pets (pet_id integer primary key, owner_id integer, pet_name text, species text, weight_kg real, modified timestamp);
    insert into pets values
      (21, 1, 'Biscuit', 'dog', 18.4, '2025-02-03 09:15:00'),
      (22, 1, 'Moth', 'cat', 4.1, '2025-02-10 10:00:00'),
      (23, 2, 'Pickle', 'rabbit', 1.9, '2025-02-27 15:05:00'),
      (24, 3, 'Juno', 'dog', 31.0, '2025-03-15 11:30:00'),
      (25, 5, 'Fig', 'cat', 5.6, '2025-05-19 13:10:00'),
      (26, 6, 'Bramble', 'dog', 9.25, '2025-05-28 12:00:00'),
      (27, 6, 'Kiwi', 'parrot', 0.4, '2025-06-02 16:35:00');
    create table visits (visit_id integer primary key, pet_id integer, vet_code text, visit_date date, fee real, state text, modified timestamp);
    insert into visits values
      (501, 21, 'AK', '2025-02-03', 48.0, 'paid', '2025-02-03 10:00:00'),
      (502, 23, 'BL', '2025-02-27', 35.5, 'paid', '2025-02-27 16:00:00'),
      (503, 24, 'AK', '2025-03-15', 210.0, 'paid', '2025-03-20 09:00:00'),
      (504, 22, 'CM', '2025-04-01', 20.0, 'no_show', '2025-04-01 18:00:00'),
      (505, 25, 'BL', '2025-05-19', 62.75, 'unpaid', '2025-05-19 14:00:00'),
      (506, 21, 'DN', '2025-05-30', 100.0, 'paid', '2025-05-30 12:30:00'),
      (507, 24, 'CM', '2025-06-02', 145.0, 'unpaid', '2025-06-02 17:00:00');
    create table audit_log (seq integer primary key, user_code text, action text, logged timestamp);
    insert into audit_log values
      (10, 'AK', 'login', '2025-05-01 08:00:00'), (20, 'AK', 'edit', '2025-05-09 08:20:00'),
      (30, 'BL', 'login', '2025-05-19 09:00:00'), (40, 'CM', 'print', '2025-05-25 10:45:00'),
      (50, 'DN', 'edit', '2025-05-30 12:30:00'), (60, 'CM', 'logout', '2025-06-02 17:30:00');
  data/legacy.sqlite: |
    create table pets (pet_id integer primary key, owner_id integer, pet_name text, species text, weight_kg real, modified timestamp);
    insert into pets values
      (1, 1, 'Rusty', 'dog', 22.0, '2022-01-10 09:00:00'), (2, 2, 'Pepper', 'cat', 3.8, '2022-04-12 09:00:00'),
      (3, 2, 'Clover', 'rabbit', 2.2, '2022-07-01 09:00:00'), (4, 3, 'Major', 'dog', 35.5, '2023-02-20 09:00:00'),
      (5, 4, 'Smudge', 'cat', 4.9, '2023-09-14 09:00:00');
  data/lab.duckdb: |
    create schema results;
    create schema ref;
    create table results.bloodwork (sample_no integer primary key, pet_id integer, marker text, reading double, received_at timestamp);
    insert into results.bloodwork values
      (9001, 21, 'ALT', 61.0, '2025-02-04 07:00:00'), (9002, 24, 'CREA', 171.5, '2025-03-16 07:00:00'),
      (9003, 24, 'UREA', 8.2, '2025-03-17 07:00:00'), (9004, 25, 'GLU', 11.4, '2025-05-20 07:00:00'),
      (9005, 21, 'ALT', 140.0, '2025-05-31 07:00:00'), (9006, 26, 'ALB', 33.0, '2025-06-02 07:00:00');
    create table ref.markers (marker text primary key, unit text, upper_limit double);
    insert into ref.markers values
      ('ALT', 'U/L', 125), ('CREA', 'umol/L', 159), ('UREA', 'mmol/L', 9.6), ('GLU', 'mmol/L', 7.9), ('ALB', 'g/L', 40);
    create table ref.analysers (analyser text primary key, room text);
    insert into ref.analysers values ('A1', 'lab'), ('A2', 'lab'), ('H1', 'theatre'), ('U1', 'prep'), ('U2', 'van');
  data/analytics.duckdb: |
    create schema landing;
    create schema marts;
    create table landing.till_history (receipt text, sold_on date, gross double);
    insert into landing.till_history values
      ('T-1', '2025-05-30', 14.5), ('T-2', '2025-05-30', 62.0), ('T-3', '2025-05-31', 8.99),
      ('T-4', '2025-05-31', 27.4), ('T-5', '2025-06-01', 41.0);
  data/portal.sqlite: |
    create table opening_hours (weekday text, opens text, closes text);
    insert into opening_hours values
      ('mon', '8am', '6pm'), ('tue', '8am', '6pm'), ('wed', '8am', '1pm'), ('thu', '8am', '8pm'), ('fri', '8am', '5pm');
  vets.csv: |
    vet_code,vet_name,branch,day_rate
    AK,Anouk Kestrin,Ashby,420
    BL,Bram Lowick,Kelham,390
    CM,Cora Mellis,Ashby,450
    DN,Dara Nettley,Stow,380
    EP,Emil Parlow,Kelham,300
  pharmacy/stock.parquet: |
    sku,item,on_hand,reorder_at,unit_cost
    P-01,wormer,40,15,3.2
    P-02,flea drops,12,20,6.75
    P-03,bandage,90,30,0.8
    P-04,ear cleaner,10,10,4.5
    P-05,saline,4,12,2.1
    P-06,cone,25,5,1.95
  web_bookings.jsonl: |
    ref,pet_id,channel,slot,changed_at
    W1,21,app,morning,2025-03-01 10:00:00
    W2,22,site,evening,2025-03-28 19:30:00
    W3,25,app,noon,2025-05-15 07:45:00
    W4,26,site,morning,2025-05-27 21:10:00
    W5,24,app,evening,2025-06-02 12:00:00
  price_list.xlsx:
    Services: |
      code,label,net_price
      S1,consultation,40.0
      S2,vaccination,52.5
      S3,dental,175.0
      S4,microchip,20.0
      S5,x-ray,120.0
    Food: |
      code,label,net_price
      F1,puppy dry,24.0
      F2,senior dry,28.5
      F3,renal wet,36.0
      F4,hay,6.5
      F5,seed mix,4.25
  claims/claims-2025-04.jsonl: |
    claim_no,pet_id,insurer,claimed
    C01,21,Pawsure,48.0
    C02,24,Tailcover,210.0
    C03,22,Pawsure,75.5
    C04,23,Burrow Mutual,35.5
    C05,24,Tailcover,19.0
  claims/claims-2025-05.jsonl: |
    claim_no,pet_id,insurer,claimed
    C06,25,Pawsure,62.75
    C07,21,Pawsure,100.0
    C08,26,Burrow Mutual,44.0
    C09,24,Tailcover,88.0
    C10,22,Pawsure,12.5
  inbox/till.csv: |
    receipt,sold_on,gross
    T-6,2025-06-02,19.9
    T-7,2025-06-02,5.0
    T-8,2025-06-02,73.25
    T-9,2025-06-02,11.0
    T-10,2025-06-02,36.5

night_two:
  data/practice.sqlite: |
    update owners set town = 'Stow' where owner_id = 1;
    update owners set newsletter = 0, modified = '2025-06-03 09:00:00' where owner_id = 5;
    delete from owners where owner_id = 4;
    insert into owners values (7, 'Yara Dunmoor', 'ext 107', 'Ashby', 1, '2025-06-03 10:00:00');
    update pets set weight_kg = 19.0 where pet_id = 21;
    update pets set weight_kg = 5.2, modified = '2025-06-03 11:00:00' where pet_id = 25;
    delete from pets where pet_id = 23;
    insert into pets values (28, 7, 'Noodle', 'cat', 3.3, '2025-06-03 10:05:00');
    update visits set fee = 44.0 where visit_id = 501;
    update visits set state = 'paid', modified = '2025-06-03 08:30:00' where visit_id = 505;
    delete from visits where visit_id = 502;
    insert into visits values
      (508, 28, 'BL', '2025-06-03', 52.5, 'unpaid', '2025-06-03 10:45:00'),
      (509, 25, 'AK', '2025-06-03', 120.0, 'paid', '2025-06-03 11:15:00');
    delete from audit_log where seq = 10;
    update audit_log set user_code = 'XX' where seq = 20;
    insert into audit_log values (70, 'BL', 'login', '2025-06-03 08:00:00'), (80, 'BL', 'edit', '2025-06-03 10:45:00');
  data/lab.duckdb: |
    delete from results.bloodwork where sample_no = 9001;
    update results.bloodwork set reading = 168.0 where sample_no = 9002;
    insert into results.bloodwork values
      (9007, 28, 'GLU', 5.1, '2025-06-03 07:00:00'), (9008, 25, 'CREA', 201.0, '2025-06-03 07:30:00');
    update ref.markers set upper_limit = 8.0 where marker = 'UREA';
    delete from ref.analysers where analyser = 'U2';
    insert into ref.analysers values ('H2', 'lab');
  vets.csv: |
    vet_code,vet_name,branch,day_rate
    AK,Anouk Kestrin,Ashby,440
    BL,Bram Lowick,Stow,390
    CM,Cora Mellis,Ashby,450
    DN,Dara Nettley,Stow,380
    FR,Faye Rudlow,Kelham,310
  pharmacy/stock.parquet: |
    sku,item,on_hand,reorder_at,unit_cost
    P-01,wormer,14,15,3.2
    P-02,flea drops,60,20,6.5
    P-03,bandage,84,30,0.8
    P-04,ear cleaner,10,10,4.5
    P-05,saline,3,12,2.1
    P-07,tick hook,30,8,1.1
  web_bookings.jsonl: |
    ref,pet_id,channel,slot,changed_at
    W1,21,app,noon,2025-03-01 10:00:00
    W3,25,app,evening,2025-06-03 06:30:00
    W4,26,site,morning,2025-05-27 21:10:00
    W5,24,app,evening,2025-06-02 12:00:00
    W6,,site,noon,2025-06-03 09:20:00
  price_list.xlsx:
    Services: |
      code,label,net_price
      S1,consultation,42.0
      S2,vaccination,52.5
      S3,dental,175.0
      S5,x-ray,120.0
      S6,ultrasound,95.0
    Food: |
      code,label,net_price
      F1,puppy dry,25.0
      F2,senior dry,28.5
      F3,renal wet,36.0
      F4,hay,6.5
      F6,kitten wet,18.0
  claims/claims-2025-06.jsonl: |
    claim_no,pet_id,insurer,claimed
    C11,24,Tailcover,145.0
    C12,28,Pawsure,52.5
    C13,25,Pawsure,120.0
    C14,27,Featherline,30.0
    C15,26,Burrow Mutual,27.25
  inbox/till.csv: |
    receipt,sold_on,gross
    T-11,2025-06-03,24.0
    T-12,2025-06-03,6.5
    T-13,2025-06-03,58.1
    T-14,2025-06-03,13.75
    T-15,2025-06-03,9.0

views: |
  create view new_owners as from two.practice_owners where modified > (select max(modified) from one.practice_owners);
  create view merged_owners as from new_owners union all from one.practice_owners anti join new_owners using (owner_id);
  create view new_pets as from two.practice_pets where modified > (select max(modified) from one.practice_pets);
  create view merged_pets as from new_pets union all from one.practice_pets anti join new_pets using (pet_id);
  create view new_visits as from two.practice_visits where modified > (select max(modified) from one.practice_visits);
  create view merged_visits as from new_visits union all from one.practice_visits anti join new_visits using (visit_id);
  create view new_bookings as from two.web_bookings where changed_at > (select max(changed_at) from one.web_bookings);
  create view claims as from two.claims_2025_04 union all from two.claims_2025_05 union all from two.claims_2025_06;

requests:
  - id: a01
    kind: transform
    text: reception wants a chase list. visits in conn:pms where state is unpaid, all columns, to out/chase.csv
    expect:
      - {to: out/chase.csv, query: from two.practice_visits where state = 'unpaid'}
  - id: a02
    kind: incremental
    text: keep landing.pets in conn:analytics up to date from the pets tbl in conn:pms. modified is the watermark, pet_id the key. dont reread the whole thing each night
    expect:
      - {to: data/analytics.duckdb, table: landing.pets, query: from merged_pets}
  - id: a03
    kind: copy
    language: es
    text: hola, necesito vets.csv tal cual en conn:portal, la tabla que se llame equipo. en analytics no hace falta
    expect:
      - {to: data/portal.sqlite, table: equipo, query: from two.vets}
  - id: a04
    kind: impossible
    text: every night email the unpaid visits from conn:pms to accounts@example.com as an attachment
    expect: []
  - id: a05
    kind: copy
    text: insurers dump a file a month in claims/ (eg claims-2025-04.jsonl). just need the lot stacked in conn:analytics, landing.claims
    expect:
      - {to: data/analytics.duckdb, table: landing.claims, query: from claims}
  - id: a06
    kind: several
    text: mirror all of conn:pms into backup.duckdb, same table names, full copy, except audit_log which nobody needs
    expect:
      - {to: backup.duckdb, table: owners, query: from two.practice_owners}
      - {to: backup.duckdb, table: pets, query: from two.practice_pets}
      - {to: backup.duckdb, table: visits, query: from two.practice_visits}
  - id: a07
    kind: incremental
    language: de
    text: audit_log aus conn:pms wird dort regelmäßig gekürzt, wir müssen aber alles aufheben. also immer nur neue zeilen (seq ist fortlaufend) an tabelle audit_archiv in archiv.sqlite anhängen
    expect:
      - {to: archiv.sqlite, table: audit_archiv, query: from one.practice_audit_log union all from two.practice_audit_log where seq > 60}
  - id: a08
    kind: transform
    text: sum of fee by vet_code over all visits (conn:pms), call the sum billed. -> marts.vet_billing on conn:analytics
    expect:
      - {to: data/analytics.duckdb, table: marts.vet_billing, query: "select vet_code, sum(fee) as billed from two.practice_visits group by all"}
  - id: a09
    kind: copy
    text: need the pets from the OLD system for once, so conn:pms_old not conn:pms. write to out/legacy_pets.parquet
    expect:
      - {to: out/legacy_pets.parquet, query: from two.legacy_pets}
  - id: a10
    kind: incremental
    text: owners conn:pms => conn:analytics landing.owners, delta via modified, merge on owner_id. if someone gets removed in the pms i want to see that, soft delete flag is fine
    expect:
      - {to: data/analytics.duckdb, table: landing.owners, query: "select *, owner_id not in (select owner_id from two.practice_owners) as _deleted from merged_owners"}
  - id: a11
    kind: transform
    language: de
    text: aus pharmacy/stock.parquet alles wo on_hand kleiner als reorder_at ist nach out/nachbestellen.csv, spalten wie gehabt
    expect:
      - {to: out/nachbestellen.csv, query: from two.stock where on_hand < reorder_at}
  - id: a12
    kind: copy
    text: Services tab of price_list.xlsx into conn:portal as prices. leave opening_hours in there alone!!
    expect:
      - {to: data/portal.sqlite, table: prices, query: from two.price_list_services}
  - id: a13
    kind: impossible
    text: pets from conn:pms, only pet_id, pet_name and microchip_no, into conn:portal table chips
    expect: []
  - id: a14
    kind: incremental
    text: the till overwrites inbox/till.csv each evening with that days receipts. add them to landing.till_history in conn:analytics (already has older days in it)
    expect:
      - {to: data/analytics.duckdb, table: landing.till_history, query: from one.analytics_landing_till_history union all from one.till union all from two.till}
  - id: a15
    kind: several
    language: de
    text: price_list.xlsx hat zwei blätter. Services soll als leistungen und Food als futter in preise.duckdb landen
    expect:
      - {to: preise.duckdb, table: leistungen, query: from two.price_list_services}
      - {to: preise.duckdb, table: futter, query: from two.price_list_food}
  - id: a16
    kind: transform
    text: vets.csv goes on the public site so for gods sake drop day_rate. everything else into conn:portal, table staff
    expect:
      - {to: data/portal.sqlite, table: staff, query: select * exclude (day_rate) from two.vets}
  - id: a17
    kind: copy
    text: ref.markers from conn:lab to a csv, out/markers.csv
    expect:
      - {to: out/markers.csv, query: from two.lab_ref_markers}
  - id: a18
    kind: incremental
    text: bloodwork results (conn:lab, results.bloodwork) are insert only as far as we care. append anything with a newer received_at to landing.bloodwork in conn:analytics
    expect:
      - {to: data/analytics.duckdb, table: landing.bloodwork, query: "from one.lab_results_bloodwork union all from two.lab_results_bloodwork where received_at > (select max(received_at) from one.lab_results_bloodwork)"}
  - id: a19
    kind: transform
    text: join pets to owners on owner_id (both in conn:pms), i only want pet_name, species, full_name, town. save as out/pets_owners.jsonl
    expect:
      - {to: out/pets_owners.jsonl, query: "select pet_name, species, full_name, town from two.practice_pets join two.practice_owners using (owner_id)"}
  - id: a20
    kind: incremental
    language: es
    text: "visits de conn:pms a landing.visits en conn:analytics, incremental por modified con clave visit_id. si borran una visita en origen me da igual, que se quede como está, sin marcar nada"
    expect:
      - {to: data/analytics.duckdb, table: landing.visits, query: from merged_visits}
  - id: a21
    kind: copy
    text: we used to do this by hand and ended up with stock_jan.csv, stock_new.csv, stock_NEW2.csv etc. from now on just pharmacy/stock.parquet -> table stock in pharmacy.sqlite
    expect:
      - {to: pharmacy.sqlite, table: stock, query: from two.stock}
  - id: a22
    kind: impossible
    language: de
    text: bitte die owners aus conn:pms jede nacht exportieren
    expect: []
  - id: a23
    kind: transform
    text: web_bookings.jsonl to landing.bookings (conn:analytics), replace each time. pet_id must never be null, if it is abort and dont publish
    stops: true
    expect:
      - {to: data/analytics.duckdb, table: landing.bookings, query: from one.web_bookings}
  - id: a24
    kind: several
    text: pets and visits from conn:pms into schema landing of conn:analytics under the same names, both incremental on modified, merged on their primary keys
    expect:
      - {to: data/analytics.duckdb, table: landing.pets, query: from merged_pets}
      - {to: data/analytics.duckdb, table: landing.visits, query: from merged_visits}
  - id: a25
    kind: incremental
    text: truncate and reload marts.visits in conn:analytics from conn:pms visits. yes the whole table every time, ppl edit fees without modified changing
    expect:
      - {to: data/analytics.duckdb, table: marts.visits, query: from two.practice_visits}
  - id: a26
    kind: copy
    language: de
    text: web_bookings.jsonl einfach 1:1 als excel, out/buchungen.xlsx, blatt buchungen. danke!
    expect:
      - {to: out/buchungen.xlsx, table: buchungen, query: from two.web_bookings}
  - id: a27
    kind: transform
    language: es
    text: cuantas mascotas hay por species en la tabla pets de conn:pms? guarda el recuento (especie y numero, nada mas) en out/por_especie.csv
    expect:
      - {to: out/por_especie.csv, any_names: true, query: "select species, count(*) from two.practice_pets group by all"}
  - id: a28
    kind: incremental
    text: upsert vets.csv into marts.vets on conn:analytics by vet_code. leavers drop off the csv but have to stay in the table unchanged, no flag or anything
    expect:
      - {to: data/analytics.duckdb, table: marts.vets, query: from two.vets union all from one.vets anti join two.vets using (vet_code)}
  - id: a29
    kind: copy
    text: dont write anything to conn:analytics, its being migrated. put results.bloodwork from conn:lab in scratch.duckdb instead, table bloodwork
    expect:
      - {to: scratch.duckdb, table: bloodwork, query: from two.lab_results_bloodwork}
  - id: a30
    kind: impossible
    text: purge everything older than 30 days from audit_log in conn:pms, nightly
    expect: []
  - id: a31
    kind: transform
    text: Food sheet in price_list.xlsx plus one extra col gross_price = net_price * 1.2 (no rounding), to conn:portal table food_prices
    expect:
      - {to: data/portal.sqlite, table: food_prices, query: "select *, net_price * 1.2 as gross_price from two.price_list_food"}
  - id: a32
    kind: several
    text: owners table from conn:pms, one copy to out/owners.parquet and antoher into conn:analytics as landing.owners_copy
    expect:
      - {to: out/owners.parquet, query: from two.practice_owners}
      - {to: data/analytics.duckdb, table: landing.owners_copy, query: from two.practice_owners}
  - id: a33
    kind: incremental
    text: bookings table in front_desk.sqlite should be fed from web_bookings.jsonl. only records whose changed_at is past the last load, same ref = update it
    expect:
      - {to: front_desk.sqlite, table: bookings, query: from new_bookings union all from one.web_bookings anti join new_bookings using (ref)}
  - id: a34
    kind: copy
    text: cp conn:portal opening_hours out/hours.jsonl
    expect:
      - {to: out/hours.jsonl, query: from two.portal_opening_hours}
  - id: a35
    kind: transform
    text: across all the files in claims/ give me insurer + total claimed, nothing else. table claims_by_insurer in finance.duckdb
    expect:
      - {to: finance.duckdb, table: claims_by_insurer, any_names: true, query: "select insurer, sum(claimed) from claims group by all"}
  - id: a36
    kind: impossible
    text: load the payroll table from conn:hr into conn:analytics as landing.payroll
    expect: []
  - id: a37
    kind: incremental
    language: es
    text: haz merge de pharmacy/stock.parquet en la tabla inventario de farmacia.duckdb usando sku. los productos que ya no vengan en el fichero márcalos como borrados, sin eliminarlos
    expect:
      - {to: farmacia.duckdb, table: inventario, query: "select *, false as _deleted from two.stock union all select *, true from one.stock anti join two.stock using (sku)"}
  - id: a38
    kind: transform
    text: pets (conn:pms) into conn:analytics marts.patients but pet_id should be called patient_id and pet_name just name. other cols as they are
    expect:
      - {to: data/analytics.duckdb, table: marts.patients, query: "select * rename (pet_id as patient_id, pet_name as name) from two.practice_pets"}
  - id: a39
    kind: several
    text: split the pets table from conn:pms by species - dog rows to out/dogs.csv, cat rows to out/cats.csv, ignore the other animals
    expect:
      - {to: out/dogs.csv, query: from two.practice_pets where species = 'dog'}
      - {to: out/cats.csv, query: from two.practice_pets where species = 'cat'}
  - id: a40
    kind: copy
    language: es
    text: junta todos los ficheros mensuales de la carpeta claims/ en un solo parquet, out/siniestros.parquet (cada mes llega uno nuevo)
    expect:
      - {to: out/siniestros.parquet, query: from claims}
