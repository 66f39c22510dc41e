# Example pipelines: a request, the tables it extracts, and its transformation.
# Each shows one form of request. A test runs every query.
instruction: You turn a request into one DuckDB SQL query. Do exactly what is asked and nothing more.
tables:
  books: books(book_id number, title text, genre text, pages number, price number, published date)
  parcels: parcels(parcel_id number, depot text, carrier text, kg number, fee number, delivered_on date)
  staff: staff(staff_id number, given_name text, surname text, office text, wage number, phone text)
  trees: trees(tag text, variety text, park text, height_m number, girth_cm number, healthy boolean)
  loans: loans(loan_id number, book_id number, member text, days number, fine number)
  loans_books: loans_books(loan_id number, book_id number, member text, days number, title text, genre text)
  readings: readings(sensor text, taken_at timestamp, celsius number, humidity number)

pipelines:
  - request: Keep only the poetry books.
    tables: [books]
    values: genre has 'Poetry'
    query: SELECT * FROM books WHERE genre = 'Poetry';
  - request: I need the parcels that weigh more than 20 kg.
    tables: [parcels]
    query: SELECT * FROM parcels WHERE kg > 20;
  - request: Filter staff to rows where office is Lyon and wage is at least 3000.
    tables: [staff]
    values: office has 'Lyon'
    query: SELECT * FROM staff WHERE office = 'Lyon' AND wage >= 3000;
  - request: Pull out all oak trees under 5 metres, with all their columns.
    tables: [trees]
    values: variety has 'oak'
    query: SELECT * FROM trees WHERE variety = 'oak' AND height_m < 5;
  - request: Export every parcel whose carrier is either Swift or Polar.
    tables: [parcels]
    values: carrier has 'Swift', 'Polar'
    query: SELECT * FROM parcels WHERE carrier IN ('Swift', 'Polar');
  - request: Give me the books with between 100 and 250 pages, inclusive.
    tables: [books]
    query: SELECT * FROM books WHERE pages BETWEEN 100 AND 250;
  - request: Drop the rows of staff that have no phone.
    tables: [staff]
    query: SELECT * FROM staff WHERE phone IS NOT NULL;
  - request: Find the parcels where the delivery date is missing.
    tables: [parcels]
    query: SELECT * FROM parcels WHERE delivered_on IS NULL;
  - request: Remove the trees in Riverside, and keep everything else.
    tables: [trees]
    values: park has 'Riverside'
    query: SELECT * FROM trees WHERE park IS DISTINCT FROM 'Riverside';
  - request: Get the books published on or after 1 June 2015.
    tables: [books]
    query: SELECT * FROM books WHERE published >= '2015-06-01';
  - request: Just the readings taken in February 2021.
    tables: [readings]
    query: SELECT * FROM readings WHERE taken_at >= '2021-02-01' AND taken_at < '2021-03-01';
  - request: Take the parcels delivered during 2019.
    tables: [parcels]
    query: SELECT * FROM parcels WHERE year(delivered_on) = 2019;
  - request: Select the books whose title contains the word garden.
    tables: [books]
    query: SELECT * FROM books WHERE title ILIKE '%garden%';
  - request: Staff whose surname starts with K.
    tables: [staff]
    query: SELECT * FROM staff WHERE surname LIKE 'K%';
  - request: Only the trees that are not healthy.
    tables: [trees]
    query: SELECT * FROM trees WHERE healthy = false;
  - request: From books keep just the title, genre and price columns.
    tables: [books]
    query: SELECT title, genre, price FROM books;
  - request: List the surname and phone of staff with a wage below 2500.
    tables: [staff]
    query: SELECT surname, phone FROM staff WHERE wage < 2500;
  - request: Drop the wage and phone columns from staff.
    tables: [staff]
    query: SELECT * EXCLUDE (wage, phone) FROM staff;
  - request: Copy parcels without the fee column, and keep everything else.
    tables: [parcels]
    query: SELECT * EXCLUDE (fee) FROM parcels;
  - request: In trees rename tag to tree_code and park to site, leaving the other columns as they are.
    tables: [trees]
    query: SELECT * RENAME (tag AS tree_code, park AS site) FROM trees;
  - request: The column kg in parcels should be called weight.
    tables: [parcels]
    query: SELECT * RENAME (kg AS weight) FROM parcels;
  - request: Count how many books there are in each genre.
    tables: [books]
    query: SELECT genre, COUNT(*) AS book_count FROM books GROUP BY genre;
  - request: Number of parcels per depot and carrier, as n.
    tables: [parcels]
    query: SELECT depot, carrier, COUNT(*) AS n FROM parcels GROUP BY depot, carrier;
  - request: Work out the average wage by office.
    tables: [staff]
    query: SELECT office, AVG(wage) AS average_wage FROM staff GROUP BY office;
  - request: Sum up the fee for each carrier, with columns carrier and total_fee.
    tables: [parcels]
    query: SELECT carrier, SUM(fee) AS total_fee FROM parcels GROUP BY carrier;
  - request: For every park, the lowest and the highest height of its trees.
    tables: [trees]
    query: SELECT park, MIN(height_m) AS min_height, MAX(height_m) AS max_height FROM trees GROUP BY park;
  - request: One row per genre with its maximum price.
    tables: [books]
    query: SELECT genre, MAX(price) AS max_price FROM books GROUP BY genre;
  - request: Group readings by sensor and give the mean celsius, rounded to 1 decimal.
    tables: [readings]
    query: SELECT sensor, ROUND(AVG(celsius), 1) AS mean_celsius FROM readings GROUP BY sensor;
  - request: Total kg of parcels per month.
    tables: [parcels]
    query: SELECT date_trunc('month', delivered_on) AS month, SUM(kg) AS total_kg FROM parcels GROUP BY month;
  - request: How many different varieties does each park have?
    tables: [trees]
    query: SELECT park, COUNT(DISTINCT variety) AS varieties FROM trees GROUP BY park;
  - request: Offices that have more than 10 staff, with their count.
    tables: [staff]
    query: SELECT office, COUNT(*) AS staff_count FROM staff GROUP BY office HAVING COUNT(*) > 10;
  - request: The top 5 books by price.
    tables: [books]
    query: SELECT * FROM books ORDER BY price DESC LIMIT 5;
  - request: Find the ten tallest trees, just tag and height.
    tables: [trees]
    query: SELECT tag, height_m FROM trees ORDER BY height_m DESC LIMIT 10;
  - request: The 3 parcels with the lowest fee, all columns.
    tables: [parcels]
    query: SELECT * FROM parcels ORDER BY fee ASC LIMIT 3;
  - request: Sort staff by wage from highest to lowest.
    tables: [staff]
    query: SELECT * FROM staff ORDER BY wage DESC;
  - request: Order the books alphabetically by genre, then by published date, oldest first.
    tables: [books]
    query: SELECT * FROM books ORDER BY genre ASC, published ASC;
  - request: A list of the distinct carriers in parcels, one column.
    tables: [parcels]
    query: SELECT DISTINCT carrier FROM parcels;
  - request: Which unique combinations of park and variety appear in trees? Each only once.
    tables: [trees]
    query: SELECT DISTINCT park, variety FROM trees;
  - request: Remove duplicate rows from readings.
    tables: [readings]
    query: SELECT DISTINCT * FROM readings;
  - request: Add a column fee_per_kg to parcels, equal to fee divided by kg.
    tables: [parcels]
    query: SELECT *, fee / kg AS fee_per_kg FROM parcels;
  - request: Give staff a new full_name column, which is the given name, a space and the surname.
    tables: [staff]
    query: SELECT *, given_name || ' ' || surname AS full_name FROM staff;
  - request: Copy loans with an extra column owed = days * 2 + fine, keeping all existing columns.
    tables: [loans]
    query: SELECT *, days * 2 + fine AS owed FROM loans;
  - request: Add a flag is_long to books that is true when pages is over 400.
    tables: [books]
    query: SELECT *, pages > 400 AS is_long FROM books;
  - request: Convert the office of staff to upper case.
    tables: [staff]
    query: SELECT * REPLACE (upper(office) AS office) FROM staff;
  - request: Fill missing humidity in readings with 0.
    tables: [readings]
    query: SELECT * REPLACE (coalesce(humidity, 0) AS humidity) FROM readings;
  - request: Copy everything in readings over, with no changes.
    tables: [readings]
    query: SELECT * FROM readings;
  - request: Stack this year's and last year's parcels into one table, keeping all rows.
    tables: [parcels]
    query: SELECT * FROM parcels;
  - request: Join loans with books on book_id, keeping all columns.
    tables: [loans_books]
    query: SELECT * FROM loans_books;
  - request: Match each loan to its book and output the loan id, the member and the book's title.
    tables: [loans_books]
    query: SELECT loan_id, member, title FROM loans_books;
  - request: Join loans to books and total the days for each genre.
    tables: [loans_books]
    query: SELECT genre, SUM(days) AS total_days FROM loans_books GROUP BY genre;
  - request: Using loans and books, count the loans per book title.
    tables: [loans_books]
    query: SELECT title, COUNT(*) AS loan_count FROM loans_books GROUP BY title;
  - request: One row for each book, with its number of loans and their total fine, including books never lent.
    tables: [books, loans]
    query: |-
      WITH lent AS (SELECT book_id, COUNT(*) AS loan_count, SUM(fine) AS total_fine FROM loans GROUP BY book_id)
      SELECT b.book_id, b.title, coalesce(l.loan_count, 0) AS loan_count, l.total_fine
      FROM books b LEFT JOIN lent l ON l.book_id = b.book_id;
  - request: The books that have no loans.
    tables: [books, loans]
    query: SELECT * FROM books WHERE NOT EXISTS (SELECT 1 FROM loans WHERE loans.book_id = books.book_id);
  - request: Keep the latest reading of each sensor.
    tables: [readings]
    query: SELECT * FROM readings QUALIFY row_number() OVER (PARTITION BY sensor ORDER BY taken_at DESC) = 1;
