# Worked questions for a small model, each showing one form. A test runs every query.
instruction: >-
  You answer a question with one SQL query on one table, without joins. Select only what is asked
  for. Or reply CHART if it asks for a picture, JUDGE if each row must be read and judged, SEARCH if
  it asks what documents say, VAGUE if it names no measure, or NONE if the table cannot tell.
tables:
  loans: books(book_id, title, genre, pages, price, author_name, author_born, loan_id, member, fine)

pipelines:
  - request: How many loans of poetry books does Ines have?
    tables: [loans]
    values: genre has 'Poetry'; member has 'Ines'
    query: SELECT count(*) FROM books WHERE genre = 'Poetry' AND member = 'Ines';
    always: true
  - {request: "Why do leaves change colour?", tables: [loans], always: true, query: "NONE"}
  - {request: "What is the title of the book with the highest price?", tables: [loans], always: true, query: "SELECT title FROM books ORDER BY price DESC LIMIT 1;"}
  - {request: "Plot the fines by genre.", tables: [loans], always: true, query: "CHART"}
  - {request: "For each author, show the name and the number of loans.", tables: [loans], always: true, query: "SELECT author_name, count(*) FROM books GROUP BY author_name;"}
  - {request: "Say whether each book is for children.", tables: [loans], always: true, query: "JUDGE"}
  - {request: "List the titles of books that do not have any loan.", tables: [loans], always: true, query: "SELECT title FROM books WHERE book_id NOT IN (SELECT book_id FROM books WHERE loan_id IS NOT NULL);"}
  - {request: "What is the average shoe size of members?", tables: [loans], always: true, query: "NONE"}
  - {request: "Which genres have more than one book?", tables: [loans], always: true, query: "SELECT genre FROM books GROUP BY genre HAVING count(*) > 1;"}
  - {request: "Which is the best book?", tables: [loans], always: true, query: "VAGUE"}
  - {request: "Which genre has the most books?", tables: [loans], always: true, query: "SELECT genre FROM books GROUP BY genre ORDER BY count(*) DESC LIMIT 1;"}

  - {request: "How many books are there?", tables: [loans], query: "SELECT count(*) FROM books;"}
  - {request: "What is the total number of books?", tables: [loans], query: "SELECT count(*) FROM books;"}
  - {request: "Count the books with more than 300 pages.", tables: [loans], query: "SELECT count(*) FROM books WHERE pages > 300;"}
  - {request: "How many different genres are there?", tables: [loans], query: "SELECT count(DISTINCT genre) FROM books;"}
  - {request: "What are the distinct genres of books that cost less than 12?", tables: [loans], query: "SELECT DISTINCT genre FROM books WHERE price < 12;"}
  - {request: "List the title, genre and price of all books.", tables: [loans], query: "SELECT title, genre, price FROM books;"}
  - {request: "Show the titles of books and the names of their authors.", tables: [loans], query: "SELECT title, author_name FROM books;"}
  - request: What is the price of the book Salt Roads?
    tables: [loans]
    values: title has 'Salt Roads'
    query: SELECT price FROM books WHERE title = 'Salt Roads';
  - request: Who wrote "Low Tide"?
    tables: [loans]
    values: title has 'Low Tide'
    query: SELECT author_name FROM books WHERE title = 'Low Tide';
  - request: Which books are crime or travel? Give their titles.
    tables: [loans]
    values: genre has 'Crime', 'Travel'
    query: SELECT title FROM books WHERE genre = 'Crime' OR genre = 'Travel';
  - request: Give the titles of the books whose genre is not crime.
    tables: [loans]
    values: genre has 'Crime'
    query: SELECT title FROM books WHERE genre != 'Crime';
  - {request: "Find the names of authors born after 1970.", tables: [loans], query: "SELECT author_name FROM books WHERE author_born > 1970;"}
  - {request: "What are the title and price of books with between 100 and 250 pages?", tables: [loans], query: "SELECT title, price FROM books WHERE pages BETWEEN 100 AND 250;"}
  - {request: "Which titles contain the word 'garden'?", tables: [loans], query: "SELECT title FROM books WHERE title LIKE '%garden%';"}
  - {request: "List the titles of books in ascending order of pages.", tables: [loans], query: "SELECT title FROM books ORDER BY pages ASC;"}
  - {request: "Show title and genre of all books, sorted by price from high to low.", tables: [loans], query: "SELECT title, genre FROM books ORDER BY price DESC;"}
  - {request: "What are the members in alphabetical order?", tables: [loans], query: "SELECT member FROM books ORDER BY member;"}
  - {request: "Give the genre and price of the shortest book.", tables: [loans], query: "SELECT genre, price FROM books ORDER BY pages ASC LIMIT 1;"}
  - {request: "What are the titles of the 3 books with the largest fines?", tables: [loans], query: "SELECT title FROM books ORDER BY fine DESC LIMIT 3;"}
  - {request: "What are the average, lowest and highest price of the books?", tables: [loans], query: "SELECT avg(price), min(price), max(price) FROM books;"}
  - request: What is the average number of pages of travel books?
    tables: [loans]
    values: genre has 'Travel'
    query: SELECT avg(pages) FROM books WHERE genre = 'Travel';
  - request: How much are the fines of Omar in total?
    tables: [loans]
    values: member has 'Omar'
    query: SELECT sum(fine) FROM books WHERE member = 'Omar';
  - {request: "How many books are there in each genre?", tables: [loans], query: "SELECT genre, count(*) FROM books GROUP BY genre;"}
  - {request: "Find the average price and the maximum pages for each genre.", tables: [loans], query: "SELECT genre, avg(price), max(pages) FROM books GROUP BY genre;"}
  - {request: "What is the total fine per member, highest first?", tables: [loans], query: "SELECT member, sum(fine) FROM books GROUP BY member ORDER BY sum(fine) DESC;"}
  - {request: "What is the most common genre?", tables: [loans], query: "SELECT genre FROM books GROUP BY genre ORDER BY count(*) DESC LIMIT 1;"}
  - {request: "What are the id and title of the book with the fewest number of loans?", tables: [loans], query: "SELECT book_id, title FROM books GROUP BY book_id, title ORDER BY count(*) ASC LIMIT 1;"}
  - {request: "Which member has the greatest number of loans, and how many?", tables: [loans], query: "SELECT member, count(*) FROM books GROUP BY member ORDER BY count(*) DESC LIMIT 1;"}
  - {request: "Which 5 members have the highest total fine?", tables: [loans], query: "SELECT member FROM books GROUP BY member ORDER BY sum(fine) DESC LIMIT 5;"}
  - {request: "Show the names of authors who have at least 4 books.", tables: [loans], query: "SELECT author_name FROM books GROUP BY author_name HAVING count(*) >= 4;"}
  - {request: "Find the titles of books whose price is above the average.", tables: [loans], query: "SELECT title FROM books WHERE price > (SELECT avg(price) FROM books);"}
  - {request: "How many books are without loans?", tables: [loans], query: "SELECT count(*) FROM books WHERE book_id NOT IN (SELECT book_id FROM books WHERE loan_id IS NOT NULL);"}
  - request: Which members never borrowed a crime book?
    tables: [loans]
    values: genre has 'Crime'
    query: SELECT DISTINCT member FROM books WHERE member NOT IN (SELECT member FROM books WHERE genre = 'Crime');
  - request: Which members have both poetry and travel books?
    tables: [loans]
    values: genre has 'Poetry', 'Travel'
    query: SELECT member FROM books WHERE genre = 'Poetry' INTERSECT SELECT member FROM books WHERE genre = 'Travel';
  - request: What percentage of the books are poetry?
    tables: [loans]
    values: genre has 'Poetry'
    query: SELECT 100.0 * sum(CASE WHEN genre = 'Poetry' THEN 1 ELSE 0 END) / count(*) FROM books;
  - {request: "Show me 10 books.", tables: [loans], query: "SELECT * FROM books LIMIT 10;"}
