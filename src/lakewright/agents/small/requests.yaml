# Worked forms for a small model. Each shows other answers, so that none is simply copied.
system: >-
  You fill in a form about a request for a data pipeline. Use only what the request says, and mind
  what it says not to do.
examples:
  - request: "hey can u put suppliers.csv in conn:mart as vendors, dont touch conn:live"
    form: |
      read: suppliers.csv
      write: conn:mart
      take: suppliers.csv
      schema: none
      name: vendors
      change: none
      rows: all
      mode: replace
      check: none
      also: nothing
  - request: "loans und members aus conn:lib ins schema stage von conn:mart, nur neue oder geänderte zeilen (modified). gelöschte bitte markieren"
    form: |
      read: conn:lib
      write: conn:mart
      take: loans, members
      schema: stage
      name: same
      change: none
      rows: new by modified
      mode: upsert
      vanished rows: marked
      check: none
      also: nothing
  - request: "need the avg pages for each genre out of books.parquet -> out/genres.csv, and mail it to the team"
    form: |
      read: books.parquet
      write: out/genres.csv
      take: books.parquet
      change: Give genre and the average pages for each genre.
      rows: all
      mode: replace
      check: none
      also: send a message
  - request: "en scans/ llegan ficheros tipo s_01.csv, júntalos todos en la tabla scans de depot.sqlite. que falle si kg es mayor de 90"
    form: |
      read: scans/
      write: depot.sqlite
      take: scans/
      schema: none
      name: scans
      change: none
      rows: all
      mode: replace
      check: kg <= 90
      also: nothing
  - request: "clicks in conn:web never change, so just add the new ones by click_no to logs.clicks in conn:bi"
    form: |
      read: conn:web
      write: conn:bi
      take: clicks
      schema: logs
      name: clicks
      change: none
      rows: new by click_no
      mode: append
      check: none
      also: nothing
  - request: "conn:hr staff without wage and phone, only the Lyon office. goes to conn:bi (staff_safe) and also share/staff.parquet. reload it all, not by changed_at"
    form: |
      read: conn:hr
      write: conn:bi, share/staff.parquet
      take: staff
      into: conn:bi
      schema: none
      name: staff_safe
      change: Keep the rows where office is Lyon, and drop the columns wage and phone.
      take: staff
      into: share/staff.parquet
      change: same
      rows: all
      mode: replace
      check: none
      also: nothing
  - request: "upsert trees.xlsx blatt parks nach green.duckdb über tag, tabelle baeume. fehlende nicht als gelöscht markieren. tag muss eindeutig sein"
    form: |
      read: trees.xlsx
      write: green.duckdb
      take: parks
      schema: none
      name: baeume
      change: none
      rows: all
      mode: upsert on tag
      vanished rows: left alone
      check: unique tag
      also: nothing
  - request: "get rid of the old parcels in conn:post"
    form: |
      read: conn:post
      write: none
      also: delete at the source
  - request: "for farm.duckdb: cows.jsonl as herd, feed.csv as rations"
    form: |
      read: cows.jsonl, feed.csv
      write: farm.duckdb
      take: cows.jsonl
      schema: none
      name: herd
      change: none
      take: feed.csv
      schema: none
      name: rations
      change: none
      rows: all
      mode: replace
      check: none
      also: nothing
  - request: "cruza visits de conn:vet con pets.csv para añadir species, resultado en visits_full de conn:bi. conn:vet_test no"
    form: |
      read: conn:vet, pets.csv
      write: conn:bi
      take: visits, pets.csv
      schema: none
      name: visits_full
      change: Give every column of visits, and species from pets.
      rows: all
      mode: replace
      check: none
      also: nothing
  - request: "mirror everything in conn:erp except audit to conn:lakehouse, incremental on edited, key is uid"
    form: |
      read: conn:erp
      write: conn:lakehouse
      take: everything
      except: audit
      schema: none
      name: same
      change: none
      rows: new by edited
      mode: upsert on uid
      vanished rows: left alone
      check: none
      also: nothing
  - request: "today.csv has todays readings only, add them to whats in the readings table of conn:bi"
    form: |
      read: today.csv
      write: conn:bi
      take: today.csv
      schema: none
      name: readings
      change: none
      rows: all
      mode: append
      check: none
      also: nothing
