# Worked questions for a small model, each showing one form. A test runs every query.
instruction: >-
  You answer a question with one SQL query on one table, without joins. Select only what is asked for.
tables:
  loans: books(book_id, title, genre, pages, price, author_name, author_born, loan_id, member, fine)

pipelines:
  - request: How many loans of poetry books does Ines have?
    tables: [loans]
    values: genre has 'Poetry'; member has 'Ines'
    query: SELECT count(*) FROM books WHERE genre = 'Poetry' AND member = 'Ines';
  - {request: "What is the title of the book with the highest price?", tables: [loans], query: "SELECT title FROM books ORDER BY price DESC LIMIT 1;"}
  - {request: "For each author, show the name and the number of loans.", tables: [loans], query: "SELECT author_name, count(*) FROM books GROUP BY author_name;"}
  - {request: "List the titles of books that do not have any loan.", tables: [loans], query: "SELECT title FROM books WHERE book_id NOT IN (SELECT book_id FROM books WHERE loan_id IS NOT NULL);"}
  - {request: "Which genres have more than one book?", tables: [loans], query: "SELECT genre FROM books GROUP BY genre HAVING count(*) > 1;"}
  - {request: "Which genre has the most books?", tables: [loans], query: "SELECT genre FROM books GROUP BY genre ORDER BY count(*) DESC LIMIT 1;"}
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
  - {request: "What is the average price of books?", tables: [loans], query: "SELECT avg(price) FROM books;"}
  - {request: "What is the total of the fines?", tables: [loans], query: "SELECT sum(fine) FROM books;"}
  - {request: "What is the mean fine paid by members in each genre?", tables: [loans], query: "SELECT genre, avg(fine) FROM books GROUP BY genre;"}
  - {request: "Find the member who borrowed most often.", tables: [loans], query: "SELECT member FROM books GROUP BY member ORDER BY count(*) DESC LIMIT 1;"}
  - {request: "Which author wrote the most books? Give the name and year of birth.", tables: [loans], query: "SELECT author_name, author_born FROM books GROUP BY author_name, author_born ORDER BY count(*) DESC LIMIT 1;"}
  - {request: "Give the title of the book that was lent the greatest number of times.", tables: [loans], query: "SELECT title FROM books GROUP BY title ORDER BY count(*) DESC LIMIT 1;"}
  - {request: "Which genre is the least common?", tables: [loans], query: "SELECT genre FROM books GROUP BY genre ORDER BY count(*) ASC LIMIT 1;"}
  - {request: "Find the name and birth year of authors who have more than two books.", tables: [loans], query: "SELECT author_name, author_born FROM books GROUP BY author_name, author_born HAVING count(*) > 2;"}
  - {request: "List the members with more than 3 loans, and how many loans they have.", tables: [loans], query: "SELECT member, count(*) FROM books GROUP BY member HAVING count(*) > 3;"}
  - {request: "What are the ids and titles of the books that were borrowed exactly 2 times?", tables: [loans], query: "SELECT book_id, title FROM books GROUP BY book_id, title HAVING count(*) = 2;"}
  - {request: "Which genres have an average price over 20?", tables: [loans], query: "SELECT genre FROM books GROUP BY genre HAVING avg(price) > 20;"}
  - {request: "What are the top 3 authors by average price?", tables: [loans], query: "SELECT author_name, avg(price) FROM books GROUP BY author_name ORDER BY avg(price) DESC LIMIT 3;"}
  - {request: "What is the lowest price, and its title?", tables: [loans], query: "SELECT price, title FROM books ORDER BY price ASC LIMIT 1;"}
  - {request: "Who is the youngest author?", tables: [loans], query: "SELECT author_name FROM books ORDER BY author_born DESC LIMIT 1;"}
  - {request: "How many pages are there in poetry books, and what is their highest price?", tables: [loans], values: "genre has 'Poetry'", query: "SELECT sum(pages), max(price) FROM books WHERE genre = 'Poetry';"}
  - {request: "Which crime books cost more than any travel book?", tables: [loans], values: "genre has 'Crime', 'Travel'", query: "SELECT title FROM books WHERE genre = 'Crime' AND price > (SELECT min(price) FROM books WHERE genre = 'Travel');"}
  - {request: "What is the ratio of crime books to travel books?", tables: [loans], values: "genre has 'Crime', 'Travel'", query: "SELECT 1.0 * sum(CASE WHEN genre = 'Crime' THEN 1 ELSE 0 END) / sum(CASE WHEN genre = 'Travel' THEN 1 ELSE 0 END) FROM books;"}
  - {request: "Which authors have written crime or poetry?", tables: [loans], values: "genre has 'Crime', 'Poetry'", query: "SELECT DISTINCT author_name FROM books WHERE genre IN ('Crime', 'Poetry');"}
  - {request: "Which authors have written in both the genre Crime and the genre Poetry?", tables: [loans], values: "genre has 'Crime', 'Poetry'", query: "SELECT author_name FROM books WHERE genre = 'Crime' INTERSECT SELECT author_name FROM books WHERE genre = 'Poetry';"}
  - {request: "Which books have a fine? List their title and member, ordered by member.", tables: [loans], query: "SELECT title, member FROM books WHERE fine IS NOT NULL ORDER BY member;"}
  - {request: "How many books does each author have? Order the results by that number, descending.", tables: [loans], query: "SELECT author_name, count(*) FROM books GROUP BY author_name ORDER BY count(*) DESC;"}
  - {request: "How many distinct members borrowed each title?", tables: [loans], query: "SELECT title, count(DISTINCT member) FROM books GROUP BY title;"}
