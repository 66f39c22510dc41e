"""Aids for a small model that writes SQL: evidence from the data, examples, mending and doubts."""
