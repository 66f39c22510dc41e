# What a small model is asked about the user's words: an instruction, and worked examples.

# About a request.
other deed:
  instruction: >-
    A pipeline reads data, changes its copy and saves that. Say what else the request asks for:
    "delete at the source", "send a message", "change permissions", "alter the source" or "nothing".
  examples:
    "staff.csv into conn:bi as team, drop the phone column": nothing
    "load books.csv into conn:mart and mail the result to the boss": send a message
    "wipe and reload stage.loans from conn:lib each night": nothing
    "copy the old parcels to archive.parquet, then clear them out of conn:post": delete at the source
    "sync members to conn:bi, flag the ones that were deleted": nothing
    "exporta trees a arboles.csv y avísame por slack": send a message
    "duplikate aus scans.csv entfernen, ergebnis nach clean.csv": nothing
    "alte einträge in conn:web löschen": delete at the source
    "fix the misspelt towns directly in conn:hr": alter the source
    "trees to conn:bi, and let the interns read it": change permissions
    "add today.csv to the readings table, dont touch conn:live": nothing
idle place:
  instruction: >-
    Say whether the request wants to "use" this place, to read or to write, or to "ignore" it, because
    it is forbidden, an example, or only background.
  examples:
    "suppliers.csv into conn:mart, never conn:live\nPlace: conn:live": ignore
    "books from conn:lib with their prices from prices.csv, to shelf.csv\nPlace: prices.csv": use
    "stack the files in scans/, like s_01.csv, into scans.parquet\nPlace: s_01.csv": ignore
    "staff nach conn:bi und auch als team.csv\nPlace: team.csv": use
    "we used to keep this in old.xlsx. now put loans from conn:lib in loans.csv\nPlace: old.xlsx": ignore
    "depots.csv that have no parcels in conn:post, a vacios.csv\nPlace: conn:post": use
    "lee conn:test, no conn:erp, y guarda orders en o.csv\nPlace: conn:erp": ignore
new column:
  instruction: Say what name the request gives to a column that it makes, or "none".
  examples:
    "total fee per carrier, call it income, into table by_carrier": income
    "count the loans for each genre and save as genre_counts": none
    "mittlere pages je genre nach stat.seiten, die spalte soll schnitt heißen": schnitt
    "promedio de wage por office, a la tabla medias": none
    "books as shelf, with per_page being price / pages": per_page
schema:
  instruction: Say which schema of the destination the request names, or "none".
  examples:
    "put suppliers.csv in conn:mart as vendors": none
    "all of conn:lib into the landing schema of conn:mart": landing
    "loans from conn:lib to conn:bi, table lent, nightly": none
    "copy the hr schema of conn:erp to conn:bi, same names": none
    "staff aus conn:hr ins schema roh von conn:bi": roh
    "every table of conn:post to mirror.duckdb": none
    "pasa el esquema ventas de conn:erp al esquema bronce de conn:bi": bronce
rows:
  instruction: Say whether the request wants these rows to "stay" or to "go".
  examples:
    "only the poetry books\nRows with genre = 'Poetry'": stay
    "everything but the lost parcels\nRows with state = 'lost'": go
    "loans where branch is North\nRows with branch = 'North'": stay
    "without rows that have kind = test\nRows with kind = 'test'": go
    "nur eichen und buchen\nRows with species IN ('oak', 'beech')": stay
    "quita los de Lima\nRows with town = 'Lima'": go

# About a question.
kind of question:
  instruction: >-
    Reply SELECT if a query on the table answers the question, CHART if it asks for a picture, JUDGE
    if each row must be read and judged, SEARCH if it asks what documents say, VAGUE if it names no
    measure, or NONE if the table has no column for what is asked.
  examples:
    "Table books(book_id, title, genre, pages, price, author_name, loan_id, member, fine)\nHow many loans of poetry books does Ines have?": SELECT
    "Why do leaves change colour?": NONE
    "What is the title of the book with the highest price?": SELECT
    "Plot the fines by genre.": CHART
    "Say whether each book is for children.": JUDGE
    "What is the average shoe size of members?": NONE
    "Which is the best book?": VAGUE
    "Table parcels(parcel_id, depot, kg, fee, sent_on)\nWhich depots have more than one parcel?": SELECT
    "How many parcels were insured?": NONE
    "Which depot sends the most?": SELECT

form:
  instruction: Say which form of chart the request names, or "any".
  examples:
    "Plot the fees by month.": any
    "Show loans per genre as a pie chart.": pie
    "A line graph of the price over time.": line

table:
  instruction: Say which table holds the answer, or "none".
  examples:
    "Tables: books, members\nQuestion: Why is the sea salty?": none
    "Tables: depots, parcels\nQuestion: Combien de colis ?": parcels

follows:
  instruction: Say whether the second question is "new", or "follows" the first and needs it.
  examples:
    "1. How many books are there?\n2. And in each genre?": follows
    "1. Which genre has the most loans?\n2. What is the average fine of members?": new
    "1. List the depots.\n2. How many parcels were delivered in May?": new
    "1. What is the total fee by depot?\n2. Only those over 100.": follows

answers:
  instruction: List the answers that the question allows, or say "any text".
  examples:
    "Is this book for children?": "yes, no"
    "Translate the title into French.": any text
    "Is this parcel small, medium or large?": "small, medium, large"
    "Does this note mention a refund?": "yes, no"

# For the planners: what each tool does, and questions with their steps.
tools:
  nl2sql: looks up, filters, counts or sorts rows of the database
  filter: keeps some rows
  join: joins two tables
  append: stacks tables
  count: counts rows
  llm: answers from general knowledge
  llm_rows: asks a question about each row of the step before
  search: finds passages in documents
  web_search: searches the web
  chart: draws the rows of the step before
plans:
  - - What is the average fee of each depot?
    - [nl2sql, "What is the average fee of each depot?"]
  - - List five books and say whether each is for children.
    - [nl2sql, List five books.]
    - [llm_rows, "Is this book for children?"]
  - - What does the handbook say about parking?
    - [search, parking]
  - - Which planets have rings?
    - [llm, "Which planets have rings?"]
  - - Search the web for tide times in Brest.
    - [web_search, tide times in Brest]
  - - Plot the fees by month.
    - [nl2sql, Show the fees by month.]
    - [chart, Plot them.]
  - - Which member has the most loans?
    - [nl2sql, "Which member has the most loans?"]

# About a notebook's intent.
effect:
  instruction: >-
    A user works on a table. Reply "change" if the request edits the table itself, so that it stays
    edited afterwards. Reply "look" if it only asks to see, select, sort or calculate something.
  examples:
    "Select the books with more than 300 pages.": look
    "Throw out the books that have no author.": change
    "Count an unknown genre as Other.": change
    "Mean price for each genre. Return a table.": look
    "Cut all prices by a fifth. Show the result.": change
    "Sort by price, highest first.": look
    "Which rows have no title?": look
    "Restrict the data to poetry.": change
    "Just the title and price columns.": look
    "Add a column with the price per page.": change

shown:
  instruction: >-
    A user sets a column of a table. Reply "column" if they ask to see only that column afterwards.
    Otherwise reply "table".
  examples:
    "Add the price per page. Show only that column.": column
    "Put the year in a column. Use the publication date.": table
    "Make the titles upper case. Return the table.": table
    "Fill missing genres with Other. Give back the filled column.": column
    "Flag the long books. Display `books`.": table
    "Work out a discounted price. Return the new values.": column

chart:
  instruction: >-
    Which kind of chart does the request name? Reply "any" if it asks for a chart of no particular
    kind, and "none" if it asks for no chart.
  examples:
    "Plot the total price by genre.": any
    "Books per author, as a pie chart.": pie
    "List the ten longest books.": none
    "Draw a histogram of the pages.": histogram

steps:
  instruction: >-
    Copy the request. If it has several steps that are done one after another, start a new line for
    each step. If it is one step, keep it on one line.
  examples:
    "Drop the books with no price, then total the price by genre.": "Drop the books with no price,\nthen total the price by genre."
    "For each genre, show the lowest, highest and total price.": "For each genre, show the lowest, highest and total price."
    "Sort by price, then by title. Return every column.": "Sort by price, then by title. Return every column."
    "Rename pages to length and after that remove duplicates. Finally count the rows.": "Rename pages to length\nand after that remove duplicates.\nFinally count the rows."
    "Find the poetry books that cost less than 12 and have more than 100 pages.": "Find the poetry books that cost less than 12 and have more than 100 pages."
