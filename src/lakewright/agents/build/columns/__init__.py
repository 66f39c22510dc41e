"""A wide, described table for a small model: code joins, and the model writes single columns."""
