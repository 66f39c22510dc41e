# Worked changes for a small model, each showing one form. A test runs them all.
table: books(title text, author text, genre text, pages number, price number, published date)

changes:
  - change: Exclude poetry from the report.
    before: select author, sum(price) as total from books group by author
    after: select author, sum(price) as total from books where genre <> 'Poetry' group by author
  - change: Leave out the travel books as well.
    before: select author, count(*) as n from books where pages > 50 group by author order by n desc
    after: select author, count(*) as n from books where pages > 50 and genre <> 'Travel' group by author order by n desc
  - change: Only count crime books in the report.
    before: select author, count(*) as n from books where price > 0 group by author
    after: select author, count(*) as n from books where price > 0 and genre = 'Crime' group by author
  - change: Ignore books with fewer than 100 pages.
    before: select genre, avg(price) as mean_price from books group by genre
    after: select genre, avg(price) as mean_price from books where pages >= 100 group by genre
  - change: The report should only cover books published since 2020-03-01.
    before: select genre, count(*) as n from books group by genre order by genre
    after: select genre, count(*) as n from books where published >= '2020-03-01' group by genre order by genre
  - change: Skip rows where the price is missing.
    before: select title, price from books order by title
    after: select title, price from books where price is not null order by title
  - change: Raise the threshold from 20 to 35.
    before: select title, price from books where price > 20 and genre = 'Crime'
    after: select title, price from books where price > 35 and genre = 'Crime'
  - change: Include travel too, not just crime.
    before: select title, price from books where genre = 'Crime'
    after: select title, price from books where genre in ('Crime', 'Travel')
  - change: Stop filtering by genre, and count all books.
    before: select author, count(*) as n from books where genre = 'Crime' and pages > 10 group by author
    after: select author, count(*) as n from books where pages > 10 group by author
  - change: Show the top 10 instead of 3.
    before: select title, price from books order by price desc limit 3
    after: select title, price from books order by price desc limit 10
  - change: Rank them by pages rather than by price, smallest first.
    before: select title, pages, price from books order by price desc limit 5
    after: select title, pages, price from books order by pages asc limit 5
  - change: Keep only authors with at least 2 books.
    before: select author, count(*) as n from books group by author order by author
    after: select author, count(*) as n from books group by author having count(*) >= 2 order by author
  - change: Add a column longest with the highest number of pages.
    before: select genre, count(*) as n from books group by genre
    after: select genre, count(*) as n, max(pages) as longest from books group by genre
  - change: Also show the number of different authors, as author_count.
    before: select genre, sum(price) as total from books group by genre
    after: select genre, sum(price) as total, count(distinct author) as author_count from books group by genre
  - change: Add per_page, the price divided by the pages.
    before: select title, price from books where pages > 0
    after: select title, price, price / pages as per_page from books where pages > 0
  - change: Drop the n column from the report.
    before: select genre, count(*) as n, sum(price) as total from books group by genre
    after: select genre, sum(price) as total from books group by genre
  - change: Rename total to total_price.
    before: select genre, sum(price) as total from books group by genre order by total desc
    after: select genre, sum(price) as total_price from books group by genre order by total_price desc
  - change: Use the median for usual_price instead of the average.
    before: select genre, avg(price) as usual_price from books group by genre
    after: select genre, median(price) as usual_price from books group by genre
  - change: Round mean_price to 1 decimal place.
    before: select genre, count(*) as n, avg(price) as mean_price from books group by genre
    after: select genre, count(*) as n, round(avg(price), 1) as mean_price from books group by genre
  - change: Break the report down by author as well.
    before: select genre, count(*) as n from books group by genre
    after: select genre, author, count(*) as n from books group by genre, author
  - change: Group by author instead of genre.
    before: select genre, sum(price) as total from books group by genre order by genre
    after: select author, sum(price) as total from books group by author order by author
  - change: The source renamed cost to price, so fix the query.
    before: select genre, sum(cost) as total from books where cost > 0 group by genre
    after: select genre, sum(price) as total from books where price > 0 group by genre
  - change: The column length is now called pages upstream.
    before: select title, length from books
    after: select title, pages as length from books
