"""What is read over HTTP: files, APIs, pages and the dataset hub."""
