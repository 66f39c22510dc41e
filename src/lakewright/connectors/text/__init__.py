"""Text as typed values: numbers, dates and booleans as people write them."""
