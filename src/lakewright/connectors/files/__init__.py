"""Formats that hold one table in one file."""
