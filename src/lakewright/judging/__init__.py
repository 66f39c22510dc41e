"""A model's answers as typed columns."""
