# Worked forms for a small model. Each shows other answers, so that none is simply copied.
system: >-
  You fill in a form about a request for a data pipeline. Use only what the request says, and mind
  what it says not to do.
examples:
  - request: "hey can u put suppliers.csv in conn:mart as vendors, dont touch conn:live"
    form: |
      read: suppliers.csv
      write: conn:mart
      incremental: no
      mode: replace
      check: no
      also: nothing
      take: suppliers.csv
      change: no
      name: vendors
      schema: none
      end
  - request: "loans und members aus conn:lib ins schema stage von conn:mart, nur neue oder geänderte zeilen (modified). gelöschte bitte markieren"
    form: |
      read: conn:lib
      write: conn:mart
      incremental: yes, by modified
      mode: upsert
      key: none
      mark deleted: yes
      check: no
      also: nothing
      take: loans, members
      change: no
      name: same
      schema: stage
      end
  - request: "avg pages for each genre out of books.parquet, put it in conn:bi as genre_pages and mail it to the team"
    form: |
      read: books.parquet
      write: conn:bi
      incremental: no
      mode: replace
      check: no
      also: send a message
      take: books.parquet
      change: yes. avg pages for each genre
      name: genre_pages
      schema: none
      end
  - request: "en scans/ llegan ficheros tipo s_01.csv, júntalos todos en la tabla scans de depot.sqlite. que falle si kg es mayor de 90"
    form: |
      read: scans/
      write: depot.sqlite
      incremental: no
      mode: replace
      check: yes. kg <= 90
      also: nothing
      take: scans/
      change: no
      name: scans
      end
  - request: "clicks in conn:web never change, so just add the new ones by click_no to logs.clicks in conn:bi"
    form: |
      read: conn:web
      write: conn:bi
      incremental: yes, by click_no
      mode: append
      check: no
      also: nothing
      take: clicks
      change: no
      name: logs.clicks
      end
  - request: "conn:hr staff without wage and phone, only the Lyon office. goes to conn:bi (staff_safe) and also share/staff.parquet. reload it all, not by changed_at"
    form: |
      read: conn:hr
      write: conn:bi, share/staff.parquet
      incremental: no
      mode: replace
      check: no
      also: nothing
      take: staff
      change: yes. without wage and phone, only the Lyon office
      into: conn:bi
      name: staff_safe
      schema: none
      take: staff
      change: same
      into: share/staff.parquet
      end
  - request: "upsert trees.xlsx blatt parks nach green.duckdb über tag, tabelle baeume. fehlende nicht als gelöscht markieren. tag muss eindeutig sein"
    form: |
      read: trees.xlsx
      write: green.duckdb
      incremental: no
      mode: upsert
      key: tag
      mark deleted: no
      check: yes. unique tag
      also: nothing
      take: parks
      change: no
      name: baeume
      schema: none
      end
  - request: "get rid of the old parcels in conn:post"
    form: |
      read: conn:post
      write: none
      also: delete at the source
  - request: "for farm.duckdb: cows.jsonl as herd, feed.csv as rations"
    form: |
      read: cows.jsonl, feed.csv
      write: farm.duckdb
      incremental: no
      mode: replace
      check: no
      also: nothing
      take: cows.jsonl
      change: no
      name: herd
      schema: none
      take: feed.csv
      change: no
      name: rations
      schema: none
      end
  - request: "cruza visits de conn:vet con pets.csv para añadir species, resultado en visits_full de conn:bi. conn:vet_test no"
    form: |
      read: conn:vet, pets.csv
      write: conn:bi
      incremental: no
      mode: replace
      check: no
      also: nothing
      take: visits, pets.csv
      change: yes. cruza visits de conn:vet con pets.csv para añadir species
      name: visits_full
      schema: none
      end
  - request: "mirror everything in conn:erp except audit to conn:lakehouse, incremental on edited, key is uid"
    form: |
      read: conn:erp
      write: conn:lakehouse
      incremental: yes, by edited
      mode: upsert
      key: uid
      mark deleted: no
      check: no
      also: nothing
      take: everything
      except: audit
      change: no
      name: same
      schema: none
      end
  - request: "today.csv has todays readings only, add them to whats in the readings table of conn:bi"
    form: |
      read: today.csv
      write: conn:bi
      incremental: no
      mode: append
      check: no
      also: nothing
      take: today.csv
      change: no
      name: readings
      schema: none
      end
