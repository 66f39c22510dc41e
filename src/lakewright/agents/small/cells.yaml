# Worked intents for a small model, each showing one form. A test runs them all.
# The first five are in every prompt. Of the rest, it gets those most like its intent.
tables:
  books: books(title, author, genre, pages, price, published, sold)

pipelines:
  - request: "Select the books with more than 300 pages."
    tables: [books]
    query: "books[books['pages'] > 300]"
  - request: "Delete the author column."
    tables: [books]
    query: "books = books.drop(columns='author')"
  - request: "How many books cost more than 20?"
    tables: [books]
    query: "(books['price'] > 20).sum()"
  - request: "Plot the total price by genre."
    tables: [books]
    query: "books.groupby('genre')['price'].sum().plot()"
  - request: "What is the mean price for each genre?"
    tables: [books]
    query: "books.groupby('genre')['price'].mean()"
  - request: "Show only the title and price columns."
    tables: [books]
    query: "books[['title', 'price']]"
  - request: "Select the genre column."
    tables: [books]
    query: "books['genre']"
  - request: "How many books are there?"
    tables: [books]
    query: "len(books)"
  - request: "Show the first 4 rows."
    tables: [books]
    query: "books.head(4)"
  - request: "Which poetry books cost less than 12?"
    tables: [books]
    query: "books[(books['genre'] == 'Poetry') & (books['price'] < 12)]"
  - request: "Give the title and price of the crime, travel and poetry books."
    tables: [books]
    query: "books.loc[books['genre'].isin(['Crime', 'Travel', 'Poetry']), ['title', 'price']]"
  - request: "Find the rows where the price is missing."
    tables: [books]
    query: "books[books['price'].isna()]"
  - request: "Books with between 100 and 250 pages."
    tables: [books]
    query: "books[books['pages'].between(100, 250)]"
  - request: "Select the titles that start with K or contain Sea."
    tables: [books]
    query: "books[books['title'].str.startswith('K') | books['title'].str.contains('Sea')]"
  - request: "How many values are missing in each column?"
    tables: [books]
    query: "books.isna().sum()"
  - request: "What is the average price of the travel books?"
    tables: [books]
    query: "books.loc[books['genre'] == 'Travel', 'price'].mean()"
  - request: "What fraction of the crime books are sold?"
    tables: [books]
    query: "books.loc[books['genre'] == 'Crime', 'sold'].mean()"
  - request: "Calculate the total of pages."
    tables: [books]
    query: "books['pages'].sum()"
  - request: "How many different authors are there?"
    tables: [books]
    query: "books['author'].nunique()"
  - request: "Count the books of each genre."
    tables: [books]
    query: "books['genre'].value_counts()"
  - request: "For each genre, show the lowest, highest and total price."
    tables: [books]
    query: "books.groupby('genre')['price'].agg(['min', 'max', 'sum'])"
  - request: "The number of books for each genre and author."
    tables: [books]
    query: "books.groupby(['genre', 'author']).size()"
  - request: "Make a table of the mean price with genres as rows and authors as columns."
    tables: [books]
    query: "books.pivot_table(index='genre', columns='author', values='price', aggfunc='mean')"
  - request: "Reshape price and pages into long form, keeping the title."
    tables: [books]
    query: "books.melt(id_vars='title', value_vars=['price', 'pages'], var_name='measure', value_name='value')"
  - request: "Sort by price from high to low, then by title."
    tables: [books]
    query: "books.sort_values(['price', 'title'], ascending=[False, True])"
  - request: "Which 3 authors have the most books?"
    tables: [books]
    query: "books['author'].value_counts().head(3)"
  - request: "Which book has the most pages?"
    tables: [books]
    query: "books.loc[books['pages'].idxmax()]"
  - request: "Add a column per_page: the price divided by the pages."
    tables: [books]
    query: "books['per_page'] = books['price'] / books['pages']"
  - request: "Replace the genre Crime with Mystery."
    tables: [books]
    query: "books['genre'] = books['genre'].replace('Crime', 'Mystery')"
  - request: "Remove duplicate rows and those with no price."
    tables: [books]
    query: "books = books.drop_duplicates().dropna(subset=['price'])"
  - request: "Rename pages to length."
    tables: [books]
    query: "books = books.rename(columns={'pages': 'length'})"
  - request: "Total the price for each year of publication."
    tables: [books]
    query: "books.groupby(books['published'].dt.year)['price'].sum()"
  - request: "Create a DataFrame called cheap with the books under 5."
    tables: [books]
    query: "cheap = books[books['price'] < 5]"
  - request: "Join books with authors on author, and call it joined."
    tables: [books]
    query: "joined = books.merge(authors, on='author')"
  - request: "Stack books and more_books into one DataFrame called shelf."
    tables: [books]
    query: "shelf = pd.concat([books, more_books], ignore_index=True)"
  - request: "Set the price of the poetry books to 9."
    tables: [books]
    query: "books.loc[books['genre'] == 'Poetry', 'price'] = 9"
  - request: "Convert published to a date."
    tables: [books]
    query: "books['published'] = pd.to_datetime(books['published'])"
  - request: "Cut all prices by 20%."
    tables: [books]
    query: "books['price'] = books['price'] * 0.8"
  - request: "Fill the missing genres with Other."
    tables: [books]
    query: "books['genre'] = books['genre'].fillna('Other')"
  - request: "Keep the books that were sold."
    tables: [books]
    query: "books = books[books['sold']]"
