# Model-written: the business, its data, the requests and the expected tables are all made up, by
# a model that had read the docs and not the code. It was used for tuning. dev.yaml explains the format.
#
# Unlike there, no row is edited on night two without its cursor moving. Rows are deleted at the
# source instead: a merge or an append keeps them, and a replace does not.

# A language school.
night_one:
  lakewright.toml: |
    [connections.office]
    url = "data/office.sqlite"

    [connections.office_demo]
    url = "data/office_demo.sqlite"

    [connections.analytics]
    url = "data/analytics.duckdb"

    [connections.accounts]
    url = "data/accounts.duckdb"
  data/office.sqlite: |
    create table students (student_id integer primary key, full_name text, phone text, country text, level text, modified_at timestamp);
    insert into students values
      (1, 'Ilva Brenmoor', '555-0101', 'SE', 'B1', '2025-08-04 09:10:00'),
      (2, 'Tomo Quarrel', '555-0102', 'JP', 'A2', '2025-08-11 14:00:00'),
      (3, 'Nerea Voskett', null, 'ES', 'B2', '2025-08-19 10:45:00'),
      (4, 'Piet Harlund', '555-0104', 'NL', 'A1', '2025-08-27 16:30:00'),
      (5, 'Oriol Danwick', '555-0105', 'ES', 'B1', '2025-09-03 11:20:00'),
      (6, 'Yuna Sellbrook', null, 'JP', 'C1', '2025-09-14 18:05:00');
    create table enrolments (enrolment_id integer primary key, student_id integer, course_code text, fee real, state text, created_at timestamp, changed_at timestamp);
    insert into enrolments values
      (201, 1, 'ENG-2', 420.0, 'confirmed', '2025-08-04 09:15:00', '2025-08-05 08:00:00'),
      (202, 2, 'ENG-1', 380.0, 'confirmed', '2025-08-11 14:05:00', '2025-08-12 09:30:00'),
      (203, 3, 'GER-1', 350.0, 'withdrawn', '2025-08-19 10:50:00', '2025-08-30 12:00:00'),
      (204, 4, 'ENG-1', 380.0, 'waitlist', '2025-08-27 16:35:00', '2025-08-27 16:35:00'),
      (205, 5, 'FRA-1', 295.5, 'confirmed', '2025-09-03 11:25:00', '2025-09-04 10:00:00'),
      (206, 1, 'GER-1', 350.0, 'waitlist', '2025-09-09 13:00:00', '2025-09-09 13:00:00'),
      (207, 3, 'ENG-2', 400.0, 'confirmed', '2025-09-14 17:40:00', '2025-09-14 19:00:00');
    create table checkins (checkin_no integer primary key, student_id integer, room text, scanned_at timestamp);
    insert into checkins values
      (1, 1, 'Attic', '2025-09-08 08:55:00'), (2, 2, 'Garden', '2025-09-09 09:02:00'),
      (3, 5, 'Library', '2025-09-10 17:58:00'), (4, 1, 'Attic', '2025-09-11 08:51:00'),
      (5, 2, 'Garden', '2025-09-12 09:07:00'), (6, 3, 'Attic', '2025-09-14 10:00:00');
  data/office_demo.sqlite: |
    create table students (student_id integer primary key, full_name text, phone text, country text, level text, modified_at timestamp);
    insert into students values
      (1, 'Demo Alpha', '555-0191', 'GB', 'A1', '2025-05-01 00:00:00'),
      (2, 'Demo Beta', '555-0192', 'GB', 'A2', '2025-05-02 00:00:00'),
      (3, 'Demo Gamma', '555-0193', 'IE', 'B1', '2025-05-03 00:00:00');
  data/analytics.duckdb: |
    create schema landing;
    create schema marts;
    create table marts.intake_goals (term text, goal bigint);
    insert into marts.intake_goals values ('autumn', 120), ('winter', 85), ('spring', 100), ('summer', 160);
  data/accounts.duckdb: |
    create table till (receipt_no bigint, sold_on date, item text, amount double);
    insert into till values
      (1, '2025-09-11', 'workbook', 18.5), (2, '2025-09-12', 'coffee', 2.2),
      (3, '2025-09-12', 'dictionary', 24.0), (4, '2025-09-13', 'coffee', 2.2);
  courses.csv: |
    course_code,title,language,seats,evening
    ENG-1,Everyday English,English,14,false
    ENG-2,English at Work,English,12,true
    GER-1,German from Scratch,German,10,true
    FRA-1,French for Travel,French,8,false
    ITA-1,Kitchen Italian,Italian,6,true
  courses_old.csv: |
    course_code,title,language,seats,evening
    ENG-0,English Taster,English,20,false
    LAT-1,Latin Basics,Latin,5,true
    GER-0,German Taster,German,16,false
  hr/teachers.parquet: |
    teacher_id,teacher_name,campus,hourly_rate,started_on
    31,Maud Ellerby,harbour,34.5,2019-09-02
    32,Jory Penhale,hill,29.0,2023-01-16
    33,Sanne Okwell,harbour,31.0,2021-04-12
    34,Remy Calloch,hill,27.5,2024-10-07
    35,Inga Thornquist,online,25.0,2025-02-03
  feedback.jsonl: |
    feedback_id,course_code,stars,remark
    1,ENG-1,5,lovely group
    2,ENG-1,3,
    3,GER-1,4,fast but fair
    4,FRA-1,2,room too cold
    5,ENG-2,4,useful
  housing.xlsx:
    hosts: |
      host_id,street,beds,weekly_price
      1,Alder Row,2,180.5
      2,Pump Lane,1,150.0
      3,Kiln Close,3,210.0
      4,Tenter Walk,1,140.0
    flats: |
      flat_id,building,sleeps,weekly_price
      71,Sailmakers,4,520.0
      72,Sailmakers,2,340.5
      73,Old Dairy,3,410.0
  exams/results_w36.csv: |
    result_id,student_id,paper,score
    1,1,reading,72
    2,2,reading,48
    3,3,writing,85
  exams/results_w37.csv: |
    result_id,student_id,paper,score
    4,1,writing,60
    5,5,reading,66
    6,6,speaking,93
  inbox/till_latest.csv: |
    receipt_no,sold_on,item,amount
    5,2025-09-14,workbook,18.5
    6,2025-09-14,coffee,2.2
    7,2025-09-14,tote bag,9.0
  inbox/stock.csv: |
    campus,item,on_hand
    harbour,workbook,40
    harbour,dictionary,7
    hill,workbook,22
    hill,headset,5

night_two:
  data/office.sqlite: |
    update students set level = 'B1', modified_at = '2025-09-15 09:00:00' where student_id = 2;
    delete from students where student_id = 4;
    insert into students values (7, 'Lio Marrable', '555-0107', 'BR', 'A2', '2025-09-15 12:30:00');
    update enrolments set state = 'confirmed', changed_at = '2025-09-15 10:10:00' where enrolment_id = 206;
    delete from enrolments where enrolment_id = 204;
    insert into enrolments values
      (208, 7, 'ENG-1', 380.0, 'confirmed', '2025-09-15 12:35:00', '2025-09-15 12:50:00'),
      (209, 2, 'ITA-1', 260.0, 'waitlist', '2025-09-15 15:00:00', '2025-09-15 15:00:00');
    delete from checkins where checkin_no = 1;
    insert into checkins values (7, 1, 'Attic', '2025-09-15 08:57:00'), (8, 7, 'Garden', '2025-09-15 13:01:00');
  courses.csv: |
    course_code,title,language,seats,evening
    ENG-1,Everyday English,English,16,false
    ENG-2,English at Work,English,12,true
    GER-1,German from Scratch,German,10,true
    ITA-1,Kitchen Italian,Italian,6,true
    POR-1,Portuguese by Ear,Portuguese,9,false
  hr/teachers.parquet: |
    teacher_id,teacher_name,campus,hourly_rate,started_on
    31,Maud Ellerby,harbour,36.0,2019-09-02
    33,Sanne Okwell,harbour,31.0,2021-04-12
    34,Remy Calloch,hill,27.5,2024-10-07
    35,Inga Thornquist,online,25.0,2025-02-03
    36,Caio Wrenfield,hill,28.5,2025-09-15
  feedback.jsonl: |
    feedback_id,course_code,stars,remark
    2,ENG-1,3,
    3,GER-1,4,fast but fair
    4,FRA-1,2,room too cold
    5,ENG-2,4,useful
    6,GER-1,1,too much homework
    7,ENG-2,9,great
  housing.xlsx:
    hosts: |
      host_id,street,beds,weekly_price
      1,Alder Row,2,185.5
      3,Kiln Close,3,210.0
      4,Tenter Walk,1,140.0
      5,Beacon Yard,2,175.0
    flats: |
      flat_id,building,sleeps,weekly_price
      71,Sailmakers,4,540.0
      72,Sailmakers,2,340.5
      74,Old Dairy,5,600.0
  exams/results_w38.csv: |
    result_id,student_id,paper,score
    7,2,reading,61
    8,7,speaking,39
    9,5,writing,59
  inbox/till_latest.csv: |
    receipt_no,sold_on,item,amount
    8,2025-09-15,dictionary,24.0
    9,2025-09-15,coffee,2.2
  inbox/stock.csv: |
    campus,item,on_hand
    harbour,workbook,37
    hill,workbook,22
    hill,dictionary,4
    harbour,headset,9

views: |
  create view kept_students as from two.office_students union all from one.office_students anti join two.office_students using (student_id);
  create view kept_enrolments as from two.office_enrolments union all from one.office_enrolments anti join two.office_enrolments using (enrolment_id);
  create view all_checkins as from one.office_checkins union all from two.office_checkins where checkin_no > 6;
  create view all_results as from two.results_w36 union all from two.results_w37 union all from two.results_w38;

requests:
  - id: c01
    kind: transform
    text: who's still waiting for a place? enrolments in conn:office with state waitlist, all the columns, out/waiting.csv. should show the current situation each morning
    expect:
      - {to: out/waiting.csv, query: from two.office_enrolments where state = 'waitlist'}
  - id: c02
    kind: copy
    text: Need a course_list table in conn:analytics that mirrors courses.csv. careful theres a courses_old.csv right next to it, ignore that one
    expect:
      - {to: data/analytics.duckdb, table: course_list, query: from two.courses}
  - id: c03
    kind: incremental
    language: de
    text: Hallo, landing.students in conn:analytics soll jede Nacht aus students (conn:office) nachgezogen werden. Nicht alles neu laden, nur was laut modified_at neu oder geändert ist, eine Zeile je student_id
    expect:
      - {to: data/analytics.duckdb, table: landing.students, query: from kept_students}
  - id: c04
    kind: impossible
    text: put the hosts sheet of housing.xlsx in out/hosts.csv and then text each family on whatsapp that the new term starts monday
    expect: []
  - id: c05
    kind: several
    text: "auditor comes thursday. from conn:office i need students as audit/students.csv and enrolments as audit/enrolments.csv, she doesnt get the checkins"
    expect:
      - {to: audit/students.csv, query: from two.office_students}
      - {to: audit/enrolments.csv, query: from two.office_enrolments}
  - id: c06
    kind: incremental
    text: door scanner table (checkins, conn:office) gets purged now and then and we lose history. keep adding the new scans to landing.checkins in conn:analytics, go by scanned_at, no doubles
    expect:
      - {to: data/analytics.duckdb, table: landing.checkins, query: from all_checkins}
  - id: c07
    kind: copy
    language: es
    text: oye, la hoja flats de housing.xlsx (la de hosts no) me la pasas a out/pisos.csv? tal cual, sin tocar nada
    expect:
      - {to: out/pisos.csv, query: from two.housing_flats}
  - id: c08
    kind: transform
    text: staff list for the website from hr/teachers.parquet, whatever you do hourly_rate must NOT be in it. other columns are fine. site/teachers.jsonl
    expect:
      - {to: site/teachers.jsonl, query: select * exclude (hourly_rate) from two.teachers}
  - id: c09
    kind: copy
    text: exam office saves a file a week in exams/, named like results_w36.csv. stack the whole lot into a single archive/exam_results.parquet, not just that one week
    expect:
      - {to: archive/exam_results.parquet, query: from all_results}
  - id: c10
    kind: incremental
    text: enrolments, conn:office to conn:analytics (landing.enrolments). delta loads please. use changed_at and not created_at, because the state flips later on and the row should get updated when it does. id is enrolment_id
    expect:
      - {to: data/analytics.duckdb, table: landing.enrolments, query: from kept_enrolments}
  - id: c11
    kind: transform
    language: de
    text: wie viele schüler haben wir pro land? quelle ist students in conn:office, ergebnis (nur land und anzahl) bitte als marts.schueler_je_land in conn:analytics
    expect:
      - {to: data/analytics.duckdb, table: marts.schueler_je_land, any_names: true, query: "select country, count(*) from two.office_students group by country"}
  - id: c12
    kind: impossible
    text: list of the under 18s going by date of birth, from students in conn:office, to out/minors.csv. safeguarding wants it today
    expect: []
  - id: c13
    kind: copy
    text: out/goals.csv <- marts.intake_goals from conn:analytics, straight dump
    expect:
      - {to: out/goals.csv, query: from two.analytics_marts_intake_goals}
  - id: c14
    kind: several
    language: es
    text: "de housing.xlsx necesito las dos hojas en alojamiento.sqlite: hosts como tabla familias y flats como tabla pisos. se reemplazan enteras cada vez"
    expect:
      - {to: alojamiento.sqlite, table: familias, query: from two.housing_hosts}
      - {to: alojamiento.sqlite, table: pisos, query: from two.housing_flats}
  - id: c15
    kind: incremental
    text: the shop register overwrites inbox/till_latest.csv at closing with only that day's receipts. they need adding to the till table we already have in conn:accounts. do not wipe it!!
    expect:
      - {to: data/accounts.duckdb, table: till, query: from one.accounts_till union all from one.till_latest union all from two.till_latest}
  - id: c16
    kind: transform
    text: feedback.jsonl into conn:analytics as feedback, full refresh. stars has to be 1 to 5, if even one row isnt then stop and leave the table how it was, dont just skip the row
    stops: true
    expect:
      - {to: data/analytics.duckdb, table: feedback, query: from one.feedback}
  - id: c17
    kind: copy
    language: de
    text: hr/teachers.parquet kann die buchhaltung nicht öffnen. mach daraus bitte out/lehrer.xlsx, blatt personal, alle spalten
    expect:
      - {to: out/lehrer.xlsx, table: personal, query: from two.teachers}
  - id: c18
    kind: incremental
    language: es
    text: mantén al día la tabla catalogo de conn:analytics con courses.csv. si el course_code ya existe se actualiza y si no se inserta. los cursos que quiten del csv se quedan como están, no los borres ni los marques
    expect:
      - {to: data/analytics.duckdb, table: catalogo, query: from two.courses union all from one.courses anti join two.courses using (course_code)}
  - id: c19
    kind: transform
    text: can I get fees summed by course_code, not counting withdrawn or waitlist ones. its enrolments in conn:office. two columns, course_code and booked, into conn:accounts table booked_fees
    expect:
      - {to: data/accounts.duckdb, table: booked_fees, query: "select course_code, sum(fee) as booked from two.office_enrolments where state = 'confirmed' group by course_code"}
  - id: c20
    kind: impossible
    language: de
    text: die raumbelegung aus planung/raeume_2025.csv bitte in conn:analytics laden, tabelle raeume
    expect: []
  - id: c21
    kind: copy
    text: for the training session i want the fake students, so conn:office_demo, definitely not conn:office. copy the students table to training.duckdb, same table name
    expect:
      - {to: training.duckdb, table: students, query: from two.office_demo_students}
  - id: c22
    kind: several
    text: |-
      nightly from conn:office into conn:analytics, two things
      - students -> landing.pupils, its tiny so just replace it
      - checkins -> landing.scans, append only, pick up after the last checkin_no
      leave enrolments for now
    expect:
      - {to: data/analytics.duckdb, table: landing.pupils, query: from two.office_students}
      - {to: data/analytics.duckdb, table: landing.scans, query: from all_checkins}
  - id: c23
    kind: incremental
    text: inbox/stock.csv only lists what got counted that day. upsert it to stock_levels in shop.sqlite. item alone isnt unique btw, its campus + item. anything not counted keeps its last number
    expect:
      - {to: shop.sqlite, table: stock_levels, query: "from two.stock union all from one.stock anti join two.stock using (campus, item)"}
  - id: c24
    kind: transform
    language: es
    text: de todos los csv de exams/ (tipo results_w37.csv, llega uno por semana) saca los suspensos, o sea score menor que 60, el 60 justo aprueba. mismas columnas, a out/suspensos.csv
    expect:
      - {to: out/suspensos.csv, query: from all_results where score < 60}
  - id: c25
    kind: copy
    text: nobody here can read jsonl. feedback.jsonl as a csv at share/feedback.csv thanks, and no date in the name like feedback_0914.csv, same file every time
    expect:
      - {to: share/feedback.csv, query: from two.feedback}
  - id: c26
    kind: incremental
    text: want enrolment_history in conn:accounts fed from conn:office enrolments, merge on enrolment_id with changed_at as the watermark. reception sometimes hard deletes a booking, when that happens keep ours and set a true/false column called removed
    expect:
      - {to: data/accounts.duckdb, table: enrolment_history, query: "select *, enrolment_id not in (select enrolment_id from two.office_enrolments) as removed from kept_enrolments"}
  - id: c27
    kind: impossible
    text: send the checkins from conn:office over to the usual place, same as Maud used to
    expect: []
  - id: c28
    kind: transform
    text: out/register.csv should have enrolment_id, full_name, course_code and thats it. names are in students, the rest in enrolments, both conn:office, match on student_id. every enrolment whatever its state
    expect:
      - {to: out/register.csv, query: "select enrolment_id, full_name, course_code from two.office_enrolments left join two.office_students using (student_id)"}
  - id: c29
    kind: copy
    text: snapshot of conn:office enrolments in backup/enrolments.parquet. no merging no appending, if its gone from the source it should be gone from the file too
    expect:
      - {to: backup/enrolments.parquet, query: from two.office_enrolments}
  - id: c30
    kind: several
    language: de
    text: courses.csv wird an zwei stellen gebraucht, einmal als tabelle kurse in conn:accounts und einmal als site/kurse.jsonl für die webseite. in conn:analytics bitte nichts schreiben
    expect:
      - {to: data/accounts.duckdb, table: kurse, query: from two.courses}
      - {to: site/kurse.jsonl, query: from two.courses}
  - id: c31
    kind: incremental
    text: old reviews roll off the top of feedback.jsonl and i want to hang on to them. each run add just the ones with a higher feedback_id than we've already got to all_feedback in reviews.duckdb
    expect:
      - {to: reviews.duckdb, table: all_feedback, query: from one.feedback union all from two.feedback where feedback_id > 5}
  - id: c32
    kind: transform
    text: hosts tab in housing.xlsx, add a column term_price thats weekly_price x 12, and call beds spare_beds instead. keep the others. save as host_prices in conn:accounts
    expect:
      - {to: data/accounts.duckdb, table: host_prices, query: "select host_id, street, beds as spare_beds, weekly_price, weekly_price * 12 as term_price from two.housing_hosts"}
  - id: c33
    kind: copy
    language: es
    text: la tabla till de conn:accounts la quiero copiada en conn:analytics como landing.caja. ojo que es en ese sentido, en accounts no se escribe nada
    expect:
      - {to: data/analytics.duckdb, table: landing.caja, query: from two.accounts_till}
  - id: c34
    kind: incremental
    language: de
    text: checkins aus conn:office fortlaufend an die tabelle anwesenheit in verlauf.sqlite anhängen, immer nur die ab der letzten checkin_no. die spalte room brauchen wir dort nicht
    expect:
      - {to: verlauf.sqlite, table: anwesenheit, query: select * exclude (room) from all_checkins}
  - id: c35
    kind: impossible
    language: es
    text: guarda los students de conn:office en backup/alumnos.parquet y después vacía la tabla original, que empezamos curso nuevo
    expect: []
  - id: c36
    kind: transform
    text: which courses in courses.csv have nobody at all in enrolments (conn:office, any state counts as somebody)? just course_code and title, marts.empty_courses in conn:analytics
    expect:
      - {to: data/analytics.duckdb, table: marts.empty_courses, query: "select course_code, title from two.courses anti join two.office_enrolments using (course_code)"}
  - id: c37
    kind: several
    text: split hr/teachers.parquet by campus for me, harbour people in rota/harbour.csv and hill people in rota/hill.csv, all columns. the online ones dont go anywhere, so no rota/online.csv
    expect:
      - {to: rota/harbour.csv, query: from two.teachers where campus = 'harbour'}
      - {to: rota/hill.csv, query: from two.teachers where campus = 'hill'}
  - id: c38
    kind: copy
    text: the kiosk app reads a table called courses out of kiosk/app.sqlite. fill it from courses.csv, and again whenever we rerun so it matches the csv exactly
    expect:
      - {to: kiosk/app.sqlite, table: courses, query: from two.courses}
  - id: c39
    kind: incremental
    text: payroll needs everyone who ever taught here, leavers too. so from hr/teachers.parquet update or insert by teacher_id into conn:accounts table payroll_staff, never remove anyone. no extra columns pls
    expect:
      - {to: data/accounts.duckdb, table: payroll_staff, query: from two.teachers union all from one.teachers anti join two.teachers using (teacher_id)}
  - id: c40
    kind: transform
    text: call list - full_name and phone from conn:office students, skip anyone without a phone number and skip the C1s. out/call_list.csv
    expect:
      - {to: out/call_list.csv, query: "select full_name, phone from two.office_students where phone is not null and level <> 'C1'"}
