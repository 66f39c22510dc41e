# The instruction and the worked examples for each decision about an intent.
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
