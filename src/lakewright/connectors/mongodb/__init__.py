"""MongoDB 5 or later."""
