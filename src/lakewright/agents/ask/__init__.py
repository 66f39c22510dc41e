"""`ask`: from a question to a graph of steps, and its answer."""
