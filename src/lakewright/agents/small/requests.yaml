# Worked forms for a small model. It is shown those marked `always`, and then the few others that
# are most like the request. A test fills in each form, to prove that it is one that can be written.
system: >-
  You fill in a form about a request for a data pipeline: a line for each table or file to write,
  the rest of the request in English, and then the settings. Use only what the request says, and
  mind what it says not to do.
examples:
  - request: "hey can u put suppliers.csv in conn:mart as vendors, dont touch conn:live"
    always: true
    form: |
      from suppliers.csv to conn:mart table vendors
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "loans und members aus conn:lib ins schema stage von conn:mart, nur neue oder geänderte zeilen (modified). gelöschte bitte markieren"
    always: true
    form: |
      from conn:lib table loans to conn:mart table stage.loans
      from conn:lib table members to conn:mart table stage.members
      rest: only new or changed rows by modified, mark deleted rows
      also: nothing
      incremental: yes
      by column: modified
      mode: upsert
      key: none
      mark deleted: yes
      check: no
      transform for stage.loans: no
      transform for stage.members: no
  - request: "conn:hr staff without wage and phone, only the Lyon office. goes to share/staff.parquet. reload it all, not by changed_at"
    always: true
    form: |
      from conn:hr table staff to share/staff.parquet
      rest: without wage and phone, only the Lyon office, full reload
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. without wage and phone, only the Lyon office
  - request: "get rid of the old parcels in conn:post"
    always: true
    form: |
      from conn:post table parcels to nowhere
      rest: delete the old rows at the source
      also: delete at the source
  - request: "en scans/ llegan ficheros tipo s_01.csv, júntalos todos en la tabla scans de depot.sqlite. que falle si kg es mayor de 90"
    always: true
    form: |
      from scans/ to depot.sqlite table scans
      rest: fail if kg is over 90
      also: nothing
      incremental: no
      mode: replace
      check: yes. kg <= 90
      transform: no
  - request: "logs.clicks in conn:bi should get the new clicks from conn:web. they never change, so just add them by click_no"
    always: true
    form: |
      from conn:web table clicks to conn:bi table logs.clicks
      rest: only append new rows by click_no
      also: nothing
      incremental: yes
      by column: click_no
      mode: append
      check: no
      transform: no
  - request: "for farm.duckdb: cows.jsonl as herd, feed.csv as rations, plus milk.parquet"
    always: true
    form: |
      from cows.jsonl to farm.duckdb table herd
      from feed.csv to farm.duckdb table rations
      from milk.parquet to farm.duckdb table milk
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for herd: no
      transform for rations: no
      transform for milk: no
  - request: "upsert trees.xlsx blatt parks nach green.duckdb über tag, tabelle baeume. fehlende nicht als gelöscht markieren"
    always: true
    form: |
      from trees.xlsx table parks to green.duckdb table baeume
      rest: upsert on tag, do not mark deleted rows
      also: nothing
      incremental: no
      mode: upsert
      key: tag
      mark deleted: no
      check: no
      transform: no
  - request: "cruza loans de conn:lib con books.csv para añadir title, resultado en loans_full de conn:bi. conn:lib_test no"
    always: true
    form: |
      from conn:lib table loans with books.csv to conn:bi table loans_full
      rest: join to add title
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. keep all columns of loans and add title
  - request: "mirror everything in conn:erp except audit to conn:lakehouse, incremental on edited, key is uid"
    always: true
    form: |
      from conn:erp table * except audit to conn:lakehouse table *
      rest: incremental on edited, key is uid
      also: nothing
      incremental: yes
      by column: edited
      mode: upsert
      key: uid
      mark deleted: no
      check: no
      transform: no
  - request: "today.csv has todays readings only, add them to whats in met.readings of conn:bi"
    always: true
    form: |
      from today.csv to conn:bi table met.readings
      rest: append to the existing rows
      also: nothing
      incremental: no
      mode: append
      check: no
      transform: no
  - request: "avg pages for each genre out of books.parquet, put it in conn:bi as genre_pages and mail it to the team"
    always: true
    form: |
      from books.parquet to conn:bi table genre_pages
      rest: average pages for each genre, mail it to the team
      also: send a message
  - request: "trees (conn:parks) twice pls: geo.trees_v2 on conn:bi and also open/trees.csv"
    always: true
    form: |
      from conn:parks table trees to conn:bi table geo.trees_v2
      from conn:parks table trees to open/trees.csv
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for geo.trees_v2: no
      transform for open/trees.csv: no
  - request: "how much fee per carrier in ship.parcels of conn:post? name it income. result -> income.csv"
    always: true
    form: |
      from conn:post table ship.parcels to income.csv
      rest: total fee per carrier, named income
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. total fee per carrier, named income
  - request: "dump the members table of conn:lib to dumps/members.jsonl, no changes"
    form: |
      from conn:lib table members to dumps/members.jsonl
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "convert sensors.parquet to a csv for me: sensors.csv. thanks a lot"
    form: |
      from sensors.parquet to sensors.csv
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "theres conn:lib_dev and conn:lib. use prod, not dev! books as they are into shelf.parquet"
    always: true
    form: |
      from conn:lib table books to shelf.parquet
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "stay away from conn:bi this week. core.staff out of conn:hr can go to tmp.duckdb for now, as people"
    form: |
      from conn:hr table core.staff to tmp.duckdb table people
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "every week a new file lands in meters/ (like week_07.jsonl, week_08.jsonl). stack all of them in conn:bi, stage.meters"
    form: |
      from meters/ to conn:bi table stage.meters
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "the Budget sheet from plan.xlsx into conn:mart, call it budget_2024. ignore the Notes tab"
    form: |
      from plan.xlsx table Budget to conn:mart table budget_2024
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "boss wants excel: stage.loans from conn:mart to out/loans.xlsx, tab Loans. (not loans_final2.xlsx again)"
    form: |
      from conn:mart table stage.loans to out/loans.xlsx table Loans
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "table parcels in depot.sqlite needs to be filled from parcels.csv"
    form: |
      from parcels.csv to depot.sqlite table parcels
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "bitte aus wetter.xlsx nur das blatt juli nach klima.sqlite kopieren, das ziel soll bitte messungen heißen"
    form: |
      from wetter.xlsx table juli to klima.sqlite table messungen
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "kannst du staff aus conn:hr unverändert als personal.parquet ablegen? conn:bi ist nicht gemeint"
    form: |
      from conn:hr table staff to personal.parquet
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "im ordner belege/ kommt täglich eine datei dazu (z.b. tag_01.csv). alle zusammen nach conn:mart, schema roh, tabelle belege"
    form: |
      from belege/ to conn:mart table roh.belege
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "pásame libros.csv sin tocar nada a conn:bi, con el nombre catalogo. a conn:mart no lo mandes"
    form: |
      from libros.csv to conn:bi table catalogo
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "quiero la tabla trees de conn:parks entera en un fichero, salida/arboles.jsonl"
    form: |
      from conn:parks table trees to salida/arboles.jsonl
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "copie la table loans de conn:lib vers conn:bi, dans le schéma brut"
    form: |
      from conn:lib table loans to conn:bi table brut.loans
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "in conn:bi, clone stage.books as backup.books"
    form: |
      from conn:bi table stage.books to conn:bi table backup.books
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "edited on members is unreliable so dont go incremental. wipe and reload stage.members in conn:mart from conn:lib each run"
    form: |
      from conn:lib table members to conn:mart table stage.members
      rest: full reload, not incremental
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "parcels aus conn:post jedes mal komplett neu nach conn:bi als pakete, kein delta, auch wenn es changed_at gibt"
    form: |
      from conn:post table parcels to conn:bi table pakete
      rest: full reload, not incremental
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "recarga completa de staff (conn:hr) en rrhh.staff de conn:bi, nada de incremental ni de upsert"
    form: |
      from conn:hr table staff to conn:bi table rrhh.staff
      rest: full reload, not incremental, no upsert
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "books conn:lib -> conn:mart stage.books. watermark last_edit, merge by isbn"
    form: |
      from conn:lib table books to conn:mart table stage.books
      rest: incremental by last_edit, merge by isbn
      also: nothing
      incremental: yes
      by column: last_edit
      mode: upsert
      key: isbn
      mark deleted: no
      check: no
      transform: no
  - request: "keep hr.staff in conn:bi in sync with staff from conn:hr, just the deltas (changed_at), pk staff_id. people who leave should stay but get flagged"
    form: |
      from conn:hr table staff to conn:bi table hr.staff
      rest: only changed rows by changed_at, key staff_id, flag deleted rows
      also: nothing
      incremental: yes
      by column: changed_at
      mode: upsert
      key: staff_id
      mark deleted: yes
      check: no
      transform: no
  - request: "feed orders.jsonl into shop.sqlite orders, only whats newer than last time going by ts. an existing order_no gets overwritten"
    form: |
      from orders.jsonl to shop.sqlite table orders
      rest: only newer rows by ts, update by order_no
      also: nothing
      incremental: yes
      by column: ts
      mode: upsert
      key: order_no
      mark deleted: no
      check: no
      transform: no
  - request: "met.readings on conn:sensors gets trimmed after a week but we keep history. append rows with a later taken_at to history.duckdb, table readings_all"
    form: |
      from conn:sensors table met.readings to history.duckdb table readings_all
      rest: only append new rows by taken_at
      also: nothing
      incremental: yes
      by column: taken_at
      mode: append
      check: no
      transform: no
  - request: "scans in conn:post ist ein protokoll. immer nur die neuen einträge (scan_nr steigt) an stage.scans in conn:mart anhängen, alte nie ändern"
    form: |
      from conn:post table scans to conn:mart table stage.scans
      rest: only append new rows by scan_nr
      also: nothing
      incremental: yes
      by column: scan_nr
      mode: append
      check: no
      transform: no
  - request: "nur änderungen laden: members von conn:lib nach conn:bi, tabelle leser, anhand geaendert_am, schlüssel member_id. löschungen sind egal"
    form: |
      from conn:lib table members to conn:bi table leser
      rest: only changed rows by geaendert_am, key member_id, ignore deletions
      also: nothing
      incremental: yes
      by column: geaendert_am
      mode: upsert
      key: member_id
      mark deleted: no
      check: no
      transform: no
  - request: "de clicks en conn:web ve agregando solo los registros nuevos, mirando click_no, a la tabla historial de conn:bi. lo anterior se queda igual"
    form: |
      from conn:web table clicks to conn:bi table historial
      rest: only append new rows by click_no
      also: nothing
      incremental: yes
      by column: click_no
      mode: append
      check: no
      transform: no
  - request: "sincroniza parcels de conn:post con envios.parcels en conn:mart, solo lo modificado según edited, clave parcel_id. los borrados no se marcan"
    form: |
      from conn:post table parcels to conn:mart table envios.parcels
      rest: only changed rows by edited, key parcel_id, do not mark deleted rows
      also: nothing
      incremental: yes
      by column: edited
      mode: upsert
      key: parcel_id
      mark deleted: no
      check: no
      transform: no
  - request: "actualiza o inserta arboles.csv en la tabla censo de verde.duckdb por tag. los que desaparezcan déjalos pero con marca de borrado"
    form: |
      from arboles.csv to verde.duckdb table censo
      rest: upsert on tag, mark deleted rows
      also: nothing
      incremental: no
      mode: upsert
      key: tag
      mark deleted: yes
      check: no
      transform: no
  - request: "merge members.csv into crm.members on conn:bi using card_no. ones missing from the file just stay, no flag"
    form: |
      from members.csv to conn:bi table crm.members
      rest: merge on card_no, do not mark deleted rows
      also: nothing
      incremental: no
      mode: upsert
      key: card_no
      mark deleted: no
      check: no
      transform: no
  - request: "load only new and changed loans from conn:lib into loans.duckdb"
    form: |
      from conn:lib table loans to loans.duckdb table loans
      rest: only new and changed rows
      also: nothing
      incremental: yes
      by column: none
      mode: upsert
      key: none
      mark deleted: no
      check: no
      transform: no
  - request: "in/shift.csv is swapped out daily and only ever has one day. keep piling it onto shifts in conn:mart, old rows must survive"
    form: |
      from in/shift.csv to conn:mart table shifts
      rest: append to the existing rows
      also: nothing
      incremental: no
      mode: append
      check: no
      transform: no
  - request: "neu.csv enthält immer nur den letzten tag. bitte an die bestehende tabelle buch.kasse in conn:bi anfügen, nichts überschreiben"
    form: |
      from neu.csv to conn:bi table buch.kasse
      rest: append to the existing rows
      also: nothing
      incremental: no
      mode: append
      check: no
      transform: no
  - request: "hoy.csv trae solo las ventas del día, súmalas a lo que ya hay en ventas de tienda.sqlite"
    form: |
      from hoy.csv to tienda.sqlite table ventas
      rest: append to the existing rows
      also: nothing
      incremental: no
      mode: append
      check: no
      transform: no
  - request: "need books, loans & members from conn:lib in the bronze schema of conn:bi, names unchanged. skip fines"
    form: |
      from conn:lib table books to conn:bi table bronze.books
      from conn:lib table loans to conn:bi table bronze.loans
      from conn:lib table members to conn:bi table bronze.members
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for bronze.books: no
      transform for bronze.loans: no
      transform for bronze.members: no
  - request: "conn:post parcels and depots -> conn:mart (schema src), each incremental by edited, upsert on the pks"
    form: |
      from conn:post table parcels to conn:mart table src.parcels
      from conn:post table depots to conn:mart table src.depots
      rest: incremental by edited, upsert on the primary keys
      also: nothing
      incremental: yes
      by column: edited
      mode: upsert
      key: none
      mark deleted: no
      check: no
      transform for src.parcels: no
      transform for src.depots: no
  - request: "back up the whole conn:lib db to copy.duckdb under schema lib, all tables but sessions and tmp"
    form: |
      from conn:lib table * except sessions, tmp to copy.duckdb table lib.*
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "alle tabellen aus conn:parks nach spiegel.sqlite, gleiche namen"
    form: |
      from conn:parks table * to spiegel.sqlite table *
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "plan.xlsx hat die blätter Soll und Ist. das erste als vorgabe, das zweite als stand in conn:bi"
    form: |
      from plan.xlsx table Soll to conn:bi table vorgabe
      from plan.xlsx table Ist to conn:bi table stand
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for vorgabe: no
      transform for stand: no
  - request: "manda libros.parquet a conn:mart (tabla libros) y además una copia en web/libros.jsonl"
    form: |
      from libros.parquet to conn:mart table libros
      from libros.parquet to web/libros.jsonl
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for libros: no
      transform for web/libros.jsonl: no
  - request: "from conn:lib export books to x/books.csv and members to x/members.csv"
    form: |
      from conn:lib table books to x/books.csv
      from conn:lib table members to x/members.csv
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for x/books.csv: no
      transform for x/members.csv: no
  - request: "separate trees.csv on variety: oaks go in oak.parquet, elms in elm.parquet"
    form: |
      from trees.csv to oak.parquet
      from trees.csv to elm.parquet
      rest: split by variety
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for oak.parquet: yes. only rows where variety is oak
      transform for elm.parquet: yes. only rows where variety is elm
  - request: "staff from conn:hr with phone hashed, into conn:bi as staff_safe and the same in share/safe.csv"
    form: |
      from conn:hr table staff to conn:bi table staff_safe
      from conn:hr table staff to share/safe.csv
      rest: hash phone
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform for staff_safe: yes. hash phone
      transform for share/safe.csv: same
  - request: "put north.csv and south.csv together in one table, sites, in geo.duckdb"
    form: |
      from north.csv with south.csv to geo.duckdb table sites
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "the desk needs a list. loans in conn:lib with status overdue, every column, to lists/overdue.csv, overwrite it each run"
    form: |
      from conn:lib table loans to lists/overdue.csv
      rest: only rows with status overdue, overwrite
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. only rows where status is overdue
  - request: "books.csv into conn:mart tbl dim_book but title becomes book_title and pages becomes length, others unchanged"
    form: |
      from books.csv to conn:mart table dim_book
      rest: rename title to book_title and pages to length
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. rename title to book_title and pages to length
  - request: "sheet Rates of post.xlsx with an added column total = fee + tax, into conn:bi, rates_full"
    form: |
      from post.xlsx table Rates to conn:bi table rates_full
      rest: add a column total = fee + tax
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. add a column total = fee + tax
  - request: "loans joined to members by member_id (conn:lib has both), just surname, title and due. write late.jsonl"
    form: |
      from conn:lib table loans with members to late.jsonl
      rest: join on member_id, only surname, title and due
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. only the columns surname, title and due
  - request: "this is going outside the company so phone must not be in it. staff.csv -> conn:portal contacts"
    form: |
      from staff.csv to conn:portal table contacts
      rest: without phone
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. drop the column phone
  - request: "over everything in meters/ I want sensor and its summed kwh, thats all. table usage in power.duckdb"
    form: |
      from meters/ to power.duckdb table usage
      rest: total kwh per sensor
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. total kwh per sensor
  - request: "members aus conn:lib nach extern/leser.csv, allerdings ohne geburtstag und adresse"
    form: |
      from conn:lib table members to extern/leser.csv
      rest: without geburtstag and adresse
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. drop the columns geburtstag and adresse
  - request: "von parcels.parquet nur die, bei denen kg größer als max_kg ist, als zu_schwer.csv speichern"
    form: |
      from parcels.parquet to zu_schwer.csv
      rest: only rows where kg is greater than max_kg
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. only rows where kg is greater than max_kg
  - request: "wie viele trees gibt es je park? quelle conn:parks, ergebnis in conn:bi als stat.baumzahl"
    form: |
      from conn:parks table trees to conn:bi table stat.baumzahl
      rest: count the rows per park
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. count the rows per park
  - request: "de libros.csv deja solo los que tengan genre poesia y menos de 200 pages, y guárdalos en conn:bi como poemas"
    form: |
      from libros.csv to conn:bi table poemas
      rest: only rows where genre is poesia and pages is under 200
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. only rows where genre is poesia and pages is under 200
  - request: "saca el promedio de wage por office de staff en conn:hr, al fichero medias.csv"
    form: |
      from conn:hr table staff to medias.csv
      rest: average wage per office
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. average wage per office
  - request: "remove the duplicate rows of scans.csv and save as clean.csv"
    form: |
      from scans.csv to clean.csv
      rest: remove duplicate rows
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. remove duplicate rows
  - request: "Join loans.jsonl with books.csv, count the loans for each genre, and save it as table by_genre in lib.duckdb"
    form: |
      from loans.jsonl with books.csv to lib.duckdb table by_genre
      rest: join, count the loans for each genre
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. count the loans for each genre
  - request: "use a python function to spell surname backwards in staff.csv, as a column rev. out to odd.csv"
    form: |
      from staff.csv to odd.csv
      rest: in Python, spell surname backwards as a column rev
      also: use Python
      incremental: no
      mode: replace
      check: no
      transform: yes. spell surname backwards as a column rev
  - request: "bar chart of the total fee by depot from parcels.csv, as fees.png"
    form: |
      from parcels.csv to nowhere
      rest: bar chart of the total fee by depot
      also: draw a chart
  - request: "books.jsonl into conn:mart as books. if an isbn shows up twice stop the run, better stale than wrong"
    form: |
      from books.jsonl to conn:mart table books
      rest: stop if isbn is not unique
      also: nothing
      incremental: no
      mode: replace
      check: yes. isbn is unique
      transform: no
  - request: "loans.csv -> stage.loans in conn:bi, full replace. member_id cant be empty, abort if it ever is"
    form: |
      from loans.csv to conn:bi table stage.loans
      rest: replace, abort if member_id is empty
      also: nothing
      incremental: no
      mode: replace
      check: yes. member_id is not null
      transform: no
  - request: "parcels.csv nach conn:bi, tabelle pakete. wenn irgendeine fee negativ ist, abbrechen und nichts laden"
    form: |
      from parcels.csv to conn:bi table pakete
      rest: abort if any fee is negative
      also: nothing
      incremental: no
      mode: replace
      check: yes. fee >= 0
      transform: no
  - request: "archive the returned loans of conn:lib in conn:bi as old_loans, afterwards remove them from the original"
    form: |
      from conn:lib table loans to conn:bi table old_loans
      rest: only the returned loans, then delete them at the source
      also: delete at the source
  - request: "carga staff.csv en conn:bi como staff y avisa por slack al equipo cuando acabe"
    form: |
      from staff.csv to conn:bi table staff
      rest: tell the team on Slack
      also: send a message
  - request: "copy books from conn:lib to conn:bi and grant the interns read access"
    form: |
      from conn:lib table books to conn:bi table books
      rest: grant the interns read access
      also: change permissions
  - request: "setz in conn:post bei allen parcels den carrier auf Swift"
    form: |
      from conn:post table parcels to nowhere
      rest: update carrier at the source
      also: alter the source
  - request: "could you export members from conn:lib daily? cheers"
    form: |
      from conn:lib table members to nowhere
      rest: nothing
      also: nothing
  - request: "User: load trees.csv\nAssistant: Where should the result go?\nUser: green.sqlite, table oaks"
    form: |
      from trees.csv to green.sqlite table oaks
      rest: nothing
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: no
  - request: "User: staff.csv to conn:bi as people\nUser: no, call it team, and only the Lyon office"
    form: |
      from staff.csv to conn:bi table team
      rest: only the Lyon office
      also: nothing
      incremental: no
      mode: replace
      check: no
      transform: yes. only the Lyon office
