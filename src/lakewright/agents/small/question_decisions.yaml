# What a small model is asked about a question's words: an instruction, and worked examples.
form:
  instruction: Say which form of chart the request names, or "any".
  examples:
    - [Plot the fees by month., any]
    - [Show loans per genre as a pie chart., pie]
    - [A line graph of the price over time., line]
table:
  instruction: Say which table holds the answer, or "none".
  examples:
    - ["Tables: books, members\nQuestion: Why is the sea salty?", none]
    - ["Tables: depots, parcels\nQuestion: Combien de colis ?", parcels]
follows:
  instruction: Say whether the second question is "new", or "follows" the first and needs it.
  examples:
    - ["1. How many books are there?\n2. And in each genre?", follows]
    - ["1. Which genre has the most loans?\n2. What is the average fine of members?", new]
    - ["1. List the depots.\n2. How many parcels were delivered in May?", new]
    - ["1. What is the total fee by depot?\n2. Only those over 100.", follows]
answers:
  instruction: List the answers that the question allows, or say "any text".
  examples:
    - ["Is this book for children?", "yes, no"]
    - [Translate the title into French., any text]
    - ["Is this parcel small, medium or large?", "small, medium, large"]
    - ["Does this note mention a refund?", "yes, no"]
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
