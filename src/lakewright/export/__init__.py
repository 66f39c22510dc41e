"""A plan in other systems' forms."""
