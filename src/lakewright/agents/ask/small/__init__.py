"""Aids for a small model: code chooses and joins the tables, and asks one small thing at a time."""
