# Model-written: the business, its data, the requests and the expected tables are all made up, by
# a model that had read only dev.yaml and the scorer. dev.yaml explains the format.
#
# On night two, an old row of each table with a cursor changes while its cursor does not.

# A cheese dairy.
night_one:
  lakewright.toml: |
    [connections.shop]
    url = "data/shop.sqlite"

    [connections.shop_demo]
    url = "data/shop_demo.sqlite"

    [connections.plant]
    url = "data/plant.duckdb"

    [connections.warehouse]
    url = "data/warehouse.duckdb"

    [connections.dash]
    url = "data/dash.sqlite"
  data/shop.sqlite: |
    create table customers (customer_id integer primary key, company text, phone text, country text, segment text, modified_at timestamp);
    insert into customers values
      (1, 'Brindlewick Deli', '555-0101', 'DE', 'retail', '2025-08-02 09:10:00'),
      (2, 'Hotel Varnholt', '555-0102', 'AT', 'hotel', '2025-08-11 14:00:00'),
      (3, 'Casa Olmirra', null, 'ES', 'restaurant', '2025-08-19 11:25:00'),
      (4, 'Tessock Market', '555-0104', 'DE', 'retail', '2025-08-27 16:40:00'),
      (5, 'Bistro Quenn', '555-0105', 'FR', 'restaurant', '2025-09-05 08:30:00'),
      (6, 'Pellory Foods', null, 'ES', 'retail', '2025-09-14 17:05:00');
    create table orders (order_no integer primary key, customer_id integer, sku text, kg real, amount real, status text, ordered_on date, changed_at timestamp);
    insert into orders values
      (5001, 1, 'ALP', 12.0, 264.0, 'shipped', '2025-08-20', '2025-08-22 10:00:00'),
      (5002, 2, 'BLU', 4.5, 117.0, 'shipped', '2025-08-28', '2025-08-30 09:15:00'),
      (5003, 3, 'GOA', 3.0, 84.0, 'void', '2025-08-31', '2025-09-02 13:20:00'),
      (5004, 1, 'BRI', 8.0, 144.0, 'shipped', '2025-09-01', '2025-09-04 07:45:00'),
      (5005, 5, 'ALP', 20.0, 440.0, 'packed', '2025-09-09', '2025-09-11 15:30:00'),
      (5006, 6, 'SMO', 6.0, 126.0, 'void', '2025-09-12', '2025-09-13 12:00:00'),
      (5007, 2, 'BRI', 10.0, 180.0, 'new', '2025-09-14', '2025-09-14 18:10:00');
    create table payments (payment_id integer primary key, order_no integer, method text, paid real);
    insert into payments values
      (1, 5001, 'transfer', 200.0), (2, 5001, 'card', 64.0), (3, 5002, 'transfer', 117.0),
      (4, 5004, 'cash', 144.0), (5, 5005, 'card', 220.0);
  data/shop_demo.sqlite: |
    create table customers (customer_id integer primary key, company text, phone text, country text, segment text, modified_at timestamp);
    insert into customers values
      (1, 'Demo A', '555-0191', 'DE', 'retail', '2025-01-01 00:00:00'),
      (2, 'Demo B', '555-0192', 'ES', 'hotel', '2025-01-02 00:00:00'),
      (3, 'Demo C', '555-0193', 'FR', 'restaurant', '2025-01-03 00:00:00');
  data/plant.duckdb: |
    create table batches (batch_id bigint primary key, sku text, litres bigint, stage text, last_edit timestamp);
    insert into batches values
      (71, 'ALP', 1200, 'ripening', '2025-08-05 06:00:00'),
      (72, 'BLU', 450, 'ready', '2025-08-18 06:30:00'),
      (73, 'BRI', 600, 'spoiled', '2025-08-29 07:00:00'),
      (74, 'ALP', 1100, 'ripening', '2025-09-06 06:10:00'),
      (75, 'GOA', 300, 'ready', '2025-09-10 06:45:00'),
      (76, 'SMO', 500, 'brining', '2025-09-14 05:50:00');
    create schema cellar;
    create table cellar.readings (reading_id bigint, room text, temp_c double, humidity bigint, taken_at timestamp);
    insert into cellar.readings values
      (1, 'east', 11.5, 92, '2025-09-12 06:00:00'), (2, 'west', 13.0, 88, '2025-09-12 18:00:00'),
      (3, 'east', 11.75, 93, '2025-09-13 06:00:00'), (4, 'vault', 8.5, 96, '2025-09-13 18:00:00'),
      (5, 'west', 14.25, 85, '2025-09-14 06:00:00'), (6, 'vault', 8.75, 95, '2025-09-14 18:00:00');
  data/warehouse.duckdb: |
    create schema landing;
    create schema marts;
    create table landing.pickups (ticket bigint, farm_id bigint, picked_on date, litres bigint);
    insert into landing.pickups values
      (901, 10, '2025-09-12', 820), (902, 11, '2025-09-12', 310), (903, 12, '2025-09-13', 1040),
      (904, 13, '2025-09-13', 190), (905, 10, '2025-09-13', 835);
    create table marts.budget (quarter text, planned double);
    insert into marts.budget values ('2025-Q1', 41000), ('2025-Q2', 46500), ('2025-Q3', 52000), ('2025-Q4', 68000);
  data/dash.sqlite: |
    create table goals (segment text, goal_kg integer);
    insert into goals values ('retail', 900), ('hotel', 300), ('restaurant', 450);
  farms.csv: |
    farm_id,farm_name,valley,animal,herd,iban
    10,Harrowmere,upper,cow,64,XX00-1010
    11,Little Skarn,lower,goat,120,XX00-1011
    12,Dunmallow,upper,cow,85,XX00-1012
    13,Fenner Rise,side,sheep,140,XX00-1013
    14,Ostle Green,lower,cow,38,XX00-1014
  farms_2023.csv: |
    farm_id,farm_name,valley,animal,herd,iban
    8,Crannock,side,cow,22,XX00-1008
    10,Harrowmere,upper,cow,51,XX00-1010
    11,Little Skarn,lower,goat,90,XX00-1011
  catalog/cheeses.parquet: |
    sku,cheese,milk,age_weeks,organic
    ALP,High Pasture,cow,36,true
    BLU,Cellar Blue,sheep,12,false
    BRI,Soft Round,cow,5,true
    GOA,Ash Log,goat,3,true
    SMO,Beech Smoked,cow,10,false
  lab/tests.jsonl: |
    test_id,farm_id,fat_pct,germs,result
    301,10,4.1,18000,pass
    302,11,3.5,42000,pass
    303,12,3.9,130000,fail
    304,13,6.4,25000,pass
    305,10,4.3,16000,pending
    306,14,3.7,110000,fail
  office/prices.xlsx:
    trade: |
      sku,per_kg,min_kg
      ALP,22.0,5
      BLU,26.0,2
      BRI,18.0,4
      GOA,28.0,1
      SMO,21.0,3
    counter: |
      sku,per_kg,min_kg
      ALP,31.5,0.2
      BLU,36.0,0.1
      BRI,25.5,0.25
      GOA,39.0,0.15
      SMO,29.5,0.2
  stall/week_36.csv: |
    receipt,sold_on,town,sku,takings
    M-01,2025-09-02,Arlen,ALP,63.0
    M-02,2025-09-02,Arlen,GOA,19.5
    M-03,2025-09-06,Wexmoor,BRI,51.0
    M-04,2025-09-06,Wexmoor,ALP,31.5
  stall/week_37.csv: |
    receipt,sold_on,town,sku,takings
    M-05,2025-09-09,Arlen,BLU,36.0
    M-06,2025-09-11,Tilbeck,SMO,59.0
    M-07,2025-09-13,Wexmoor,GOA,39.0
    M-08,2025-09-13,Wexmoor,ALP,94.5
  inbox/tanker.csv: |
    ticket,farm_id,picked_on,litres
    906,10,2025-09-14,810
    907,11,2025-09-14,305
    908,12,2025-09-14,1015
    909,14,2025-09-14,470
  stock.csv: |
    room,sku,wheels
    east,ALP,140
    east,SMO,35
    west,ALP,60
    west,BRI,210
    vault,BLU,48

night_two:
  data/shop.sqlite: |
    update customers set phone = '555-0177' where customer_id = 1;
    update customers set segment = 'hotel', modified_at = '2025-09-15 09:00:00' where customer_id = 5;
    delete from customers where customer_id = 4;
    insert into customers values (7, 'Gasthof Irrmel', '555-0107', 'DE', 'restaurant', '2025-09-15 10:20:00');
    update orders set amount = 250.0 where order_no = 5001;
    update orders set status = 'shipped', changed_at = '2025-09-15 08:00:00' where order_no = 5005;
    delete from orders where order_no = 5003;
    insert into orders values
      (5008, 7, 'GOA', 2.5, 70.0, 'new', '2025-09-15', '2025-09-15 10:30:00'),
      (5009, 3, 'BLU', 7.0, 182.0, 'packed', '2025-09-15', '2025-09-15 14:45:00');
    update payments set method = 'cash' where payment_id = 2;
    delete from payments where payment_id = 3;
    insert into payments values (6, 5005, 'transfer', 220.0), (7, 5007, 'card', 180.0);
  data/plant.duckdb: |
    update batches set litres = 1180 where batch_id = 71;
    update batches set stage = 'ready', last_edit = '2025-09-15 06:00:00' where batch_id = 74;
    delete from batches where batch_id = 73;
    insert into batches values (77, 'BRI', 650, 'brining', '2025-09-15 06:40:00');
    delete from cellar.readings where reading_id = 1;
    update cellar.readings set temp_c = 12.5 where reading_id = 2;
    insert into cellar.readings values
      (7, 'east', 12.25, 91, '2025-09-15 06:00:00'), (8, 'west', 14.5, 84, '2025-09-15 18:00:00');
  farms.csv: |
    farm_id,farm_name,valley,animal,herd,iban
    10,Harrowmere,upper,cow,67,XX00-1010
    11,Little Skarn,lower,goat,120,XX00-1011
    12,Dunmallow,upper,cow,85,XX00-1012
    14,Ostle Green,lower,cow,38,XX00-1014
    15,Yarrel Top,side,goat,75,XX00-1015
  catalog/cheeses.parquet: |
    sku,cheese,milk,age_weeks,organic
    ALP,High Pasture,cow,40,true
    BLU,Cellar Blue,sheep,12,false
    BRI,Soft Round,cow,5,true
    GOA,Ash Log,goat,3,true
    NET,Nettle Wrap,cow,14,true
  lab/tests.jsonl: |
    test_id,farm_id,fat_pct,germs,result
    302,11,3.5,42000,pass
    303,12,3.9,130000,fail
    304,13,6.4,25000,pass
    305,10,4.2,16000,pass
    306,14,3.7,110000,fail
    307,15,3.3,150000,fail
    308,12,4.0,30000,pending
  office/prices.xlsx:
    trade: |
      sku,per_kg,min_kg
      ALP,23.5,5
      BLU,26.0,2
      BRI,18.0,4
      GOA,28.0,1
      NET,24.0,2
    counter: |
      sku,per_kg,min_kg
      ALP,33.0,0.2
      BLU,36.0,0.1
      BRI,25.5,0.25
      GOA,39.0,0.15
      NET,34.5,0.2
  stall/week_38.csv: |
    receipt,sold_on,town,sku,takings
    M-09,2025-09-15,Tilbeck,NET,34.5
    M-10,2025-09-15,Tilbeck,ALP,66.0
    M-11,2025-09-15,Arlen,BRI,25.5
  inbox/tanker.csv: |
    ticket,farm_id,picked_on,litres
    910,10,2025-09-15,845
    911,12,2025-09-15,990
    912,15,2025-09-15,205
  stock.csv: |
    room,sku,wheels
    east,ALP,128
    west,ALP,60
    west,BRI,185
    vault,BLU,48
    vault,NET,22

views: |
  create view new_customers as from two.shop_customers where modified_at > (select max(modified_at) from one.shop_customers);
  create view merged_customers as from new_customers union all from one.shop_customers anti join new_customers using (customer_id);
  create view new_orders as from two.shop_orders where changed_at > (select max(changed_at) from one.shop_orders);
  create view merged_orders as from new_orders union all from one.shop_orders anti join new_orders using (order_no);
  create view new_batches as from two.plant_batches where last_edit > (select max(last_edit) from one.plant_batches);
  create view merged_batches as from new_batches union all from one.plant_batches anti join new_batches using (batch_id);
  create view appended_payments as from one.shop_payments union all from two.shop_payments where payment_id > (select max(payment_id) from one.shop_payments);
  create view appended_readings as from one.plant_cellar_readings union all from two.plant_cellar_readings where taken_at > (select max(taken_at) from one.plant_cellar_readings);
  create view stall as from two.week_36 union all from two.week_37 union all from two.week_38;

requests:
  - id: d01
    kind: copy
    text: morning! could u put catalog/cheeses.parquet in conn:warehouse, table cheeses, just replace it every night
    expect:
      - {to: data/warehouse.duckdb, table: cheeses, query: from two.cheeses}
  - id: d02
    kind: transform
    text: orders from conn:shop minus the void ones (see status) -> conn:warehouse marts.valid_orders, rebuilt from scratch nightly
    expect:
      - {to: data/warehouse.duckdb, table: marts.valid_orders, query: from two.shop_orders where status <> 'void'}
  - id: d03
    kind: incremental
    text: keep landing.orders in conn:warehouse up to date from the orders table in conn:shop. only read rows with a newer changed_at than last time, same order_no = update it
    expect:
      - {to: data/warehouse.duckdb, table: landing.orders, query: from merged_orders}
  - id: d04
    kind: impossible
    text: every night check cellar.readings in conn:plant and text the cellar master if temp_c goes over 14, we lost a whole rack in july
    expect: []
  - id: d05
    kind: copy
    language: de
    text: die tabelle batches aus conn:plant bitte jede nacht komplett als out/chargen.csv rausschreiben, der prüfer kommt nächste woche und kann nur csv
    expect:
      - {to: out/chargen.csv, query: from two.plant_batches}
  - id: d06
    kind: several
    text: customers, orders and payments out of conn:shop into a new backup/shop_copy.duckdb, keep the table names, full refresh. leave conn:shop_demo out of this
    expect:
      - {to: backup/shop_copy.duckdb, table: customers, query: from two.shop_customers}
      - {to: backup/shop_copy.duckdb, table: orders, query: from two.shop_orders}
      - {to: backup/shop_copy.duckdb, table: payments, query: from two.shop_payments}
  - id: d07
    kind: transform
    text: the vet asked for our farm list. farms.csv to out/farms_vet.csv but she must not see the iban column, everything else is fine
    expect:
      - {to: out/farms_vet.csv, query: select * exclude (iban) from two.farms}
  - id: d08
    kind: incremental
    language: es
    text: los payments de conn:shop a conn:warehouse tabla landing.payments, cada noche agrega solo los que tengan payment_id mayor al ultimo cargado
    expect:
      - {to: data/warehouse.duckdb, table: landing.payments, query: from appended_payments}
  - id: d09
    kind: copy
    text: never write to conn:warehouse for this one, its being migrated. stock.csv should end up in conn:dash as stock, straight copy
    expect:
      - {to: data/dash.sqlite, table: stock, query: from two.stock}
  - id: d10
    kind: transform
    text: how many wheels do we have of each sku over all rooms? its in stock.csv. want a table wheels_per_sku in conn:dash with sku and total_wheels
    expect:
      - {to: data/dash.sqlite, table: wheels_per_sku, query: "select sku, sum(wheels) as total_wheels from two.stock group by sku"}
  - id: d11
    kind: incremental
    text: the driver overwrites inbox/tanker.csv each evening with only that days collections. add those to the bottom of landing.pickups in conn:warehouse, the older rows in there have to stay
    expect:
      - {to: data/warehouse.duckdb, table: landing.pickups, query: from one.warehouse_landing_pickups union all from one.tanker union all from two.tanker}
  - id: d12
    kind: copy
    language: es
    text: necesito la hoja counter de office/prices.xlsx (la de trade no) en out/precios_tienda.csv, tal cual
    expect:
      - {to: out/precios_tienda.csv, query: from two.prices_counter}
  - id: d13
    kind: transform
    language: de
    text: aus lab/tests.jsonl nur die zeilen mit result fail, und davon nur test_id, farm_id und germs. ziel ist conn:dash tabelle beanstandungen, jedes mal neu
    expect:
      - {to: data/dash.sqlite, table: beanstandungen, query: "select test_id, farm_id, germs from two.tests where result = 'fail'"}
  - id: d14
    kind: impossible
    text: once cellar.readings from conn:plant is copied to conn:warehouse landing.readings_old, wipe those rows from the plant db so the little pc down there doesnt fill up
    expect: []
  - id: d15
    kind: incremental
    text: conn:shop customers into conn:warehouse landing.customers, incremental by modified_at, key customer_id. if a customer vanishes from the shop dont drop the row, mark it deleted
    expect:
      - {to: data/warehouse.duckdb, table: landing.customers, any_names: true, query: "select *, customer_id not in (select customer_id from two.shop_customers) as _deleted from merged_customers"}
  - id: d16
    kind: copy
    text: all the weekly csvs in stall/ (stall/week_36.csv for example, a new one shows up each week) stacked into a single file out/stall_all.parquet
    expect:
      - {to: out/stall_all.parquet, query: from stall}
  - id: d17
    kind: several
    language: de
    text: office/prices.xlsx hat zwei blätter, beide nach conn:warehouse bitte. trade als preise_handel und counter als preise_theke, immer überschreiben
    expect:
      - {to: data/warehouse.duckdb, table: preise_handel, query: from two.prices_trade}
      - {to: data/warehouse.duckdb, table: preise_theke, query: from two.prices_counter}
  - id: d18
    kind: transform
    text: nobody remembers the farm numbers so pls give me lab/tests.jsonl with farm_name looked up from farms.csv by farm_id. only that one extra column, blank if theres no such farm. save as out/tests_named.csv
    expect:
      - {to: out/tests_named.csv, query: "select t.*, f.farm_name from two.tests t left join two.farms f using (farm_id)"}
  - id: d19
    kind: incremental
    text: the sensor box purges old stuff so we need our own history. append whats new in cellar.readings (conn:plant) going by taken_at to history.duckdb table readings
    expect:
      - {to: history.duckdb, table: readings, query: from appended_readings}
  - id: d20
    kind: copy
    text: load the farms into conn:warehouse landing.farms, full replace. theres a farms_2023.csv lying around, not that one, use farms.csv
    expect:
      - {to: data/warehouse.duckdb, table: landing.farms, query: from two.farms}
  - id: d21
    kind: transform
    language: es
    text: de catalog/cheeses.parquet saca los quesos con age_weeks de 12 o mas y dejalos en out/curados.jsonl con todas las columnas, es para la feria del sabado
    expect:
      - {to: out/curados.jsonl, query: from two.cheeses where age_weeks >= 12}
  - id: d22
    kind: incremental
    language: de
    text: batches aus conn:plant inkrementell nach conn:warehouse, tabelle landing.batches. änderungen erkennt man an last_edit, schlüssel ist batch_id. löschungen sind mir egal, die zeilen bleiben einfach stehen
    expect:
      - {to: data/warehouse.duckdb, table: landing.batches, query: from merged_batches}
  - id: d23
    kind: several
    text: lab/tests.jsonl is needed in 2 places, table lab_tests in conn:dash and also as a file out/lab_tests.parquet. same data, overwite both
    expect:
      - {to: data/dash.sqlite, table: lab_tests, query: from two.tests}
      - {to: out/lab_tests.parquet, query: from two.tests}
  - id: d24
    kind: copy
    text: my boss only opens spreadsheets lol. marts.budget in conn:warehouse to out/budget.xlsx, call the tab plan
    expect:
      - {to: out/budget.xlsx, table: plan, query: from two.warehouse_marts_budget}
  - id: d25
    kind: impossible
    language: es
    text: manda cada noche por correo a la contable un resumen de los orders de conn:shop, no quiero ningun fichero ni tabla, solo el email
    expect: []
  - id: d26
    kind: transform
    text: for the new crm - customers from conn:shop as out/crm_accounts.csv, but company has to be called account_name and segment has to be account_type. other colums unchanged
    expect:
      - {to: out/crm_accounts.csv, query: "select customer_id, company as account_name, phone, country, segment as account_type, modified_at from two.shop_customers"}
  - id: d27
    kind: incremental
    text: upsert stock.csv into conn:warehouse table last_known_stock. a row is identified by room and sku together. if a combo drops out of the file just leave its old row as it is
    expect:
      - {to: data/warehouse.duckdb, table: last_known_stock, query: "from two.stock union all from one.stock anti join two.stock using (room, sku)"}
  - id: d28
    kind: copy
    text: want a nightly jsonl dump of payments from conn:shop, same idea as eg lab/tests.jsonl (thats only to show the format). write it to out/payments.jsonl, whole table each time
    expect:
      - {to: out/payments.jsonl, query: from two.shop_payments}
  - id: d29
    kind: transform
    text: revenue by country pls. in conn:shop join orders to customers on customer_id, count only status shipped, sum up amount. two columns, into conn:warehouse marts.revenue_by_country
    expect:
      - {to: data/warehouse.duckdb, table: marts.revenue_by_country, any_names: true, query: "select country, sum(amount) from two.shop_orders join two.shop_customers using (customer_id) where status = 'shipped' group by country"}
  - id: d30
    kind: incremental
    language: es
    text: fusiona farms.csv por farm_id en la tabla granjas de proveedores.sqlite. si una granja ya no viene en el csv no la borres, marcala como eliminada
    expect:
      - {to: proveedores.sqlite, table: granjas, any_names: true, query: "select *, false as _deleted from two.farms union all select *, true from one.farms anti join two.farms using (farm_id)"}
  - id: d31
    kind: several
    text: two things from conn:shop to conn:warehouse. orders goes to orders_sync, merged on order_no reading only whats new by changed_at. customers is tiny so just reload it whole into customers_now
    expect:
      - {to: data/warehouse.duckdb, table: orders_sync, query: from merged_orders}
      - {to: data/warehouse.duckdb, table: customers_now, query: from two.shop_customers}
  - id: d32
    kind: impossible
    language: de
    text: kannst du nachts den rechner im reifekeller neu starten und danach für alles in stock.csv etiketten auf dem drucker im lager ausdrucken
    expect: []
  - id: d33
    kind: copy
    text: conn:dash needs a table called customers thats an exact nightly copy of the one in conn:shop (conn:shop_demo has one too but thats fake data, dont use it)
    expect:
      - {to: data/dash.sqlite, table: customers, query: from two.shop_customers}
  - id: d34
    kind: transform
    language: de
    text: pro room die höchste temp_c aus cellar.readings in conn:plant, spalten room und max_temp, als out/keller_max.csv. nicht nach conn:dash schreiben, da sieht es sonst der chef
    expect:
      - {to: out/keller_max.csv, query: "select room, max(temp_c) as max_temp from two.plant_cellar_readings group by room"}
  - id: d35
    kind: incremental
    text: the lab revises results sometimes and old tests fall off their export. merge lab/tests.jsonl into quality.duckdb table tests on test_id so we keep every test ever seen with its latest values, no extra flags
    expect:
      - {to: quality.duckdb, table: tests, query: from two.tests union all from one.tests anti join two.tests using (test_id)}
  - id: d36
    kind: copy
    text: cellar.readings conn:plant > out/readings.parquet. all of it, overwrite. its for an intern project nothing fancy
    expect:
      - {to: out/readings.parquet, query: from two.plant_cellar_readings}
  - id: d37
    kind: several
    language: es
    text: separa farms.csv en dos ficheros segun la columna animal, las de cow a out/vacas.csv y las de goat a out/cabras.csv, mismas columnas
    expect:
      - {to: out/vacas.csv, query: from two.farms where animal = 'cow'}
      - {to: out/cabras.csv, query: from two.farms where animal = 'goat'}
  - id: d38
    kind: transform
    text: which market is worth the drive? from all the csvs in stall/ give me one row per town with the number of receipts and the summed takings, into conn:dash table stall_towns
    expect:
      - {to: data/dash.sqlite, table: stall_towns, any_names: true, query: "select town, count(*), sum(takings) from stall group by town"}
  - id: d39
    kind: incremental
    text: i want a change log of batches from conn:plant. each night grab the rows whose last_edit is newer than the previous run and append them to batch_log in conn:warehouse. do NOT merge, the same batch_id showing up twice is the point
    expect:
      - {to: data/warehouse.duckdb, table: batch_log, query: from one.plant_batches union all from new_batches}
  - id: d40
    kind: impossible
    text: for any order in conn:shop thats void, refund the customers card and ring them to say sorry, can that run overnight
    expect: []
