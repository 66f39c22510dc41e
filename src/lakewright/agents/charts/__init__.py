"""Charts on request, for all three commands."""
