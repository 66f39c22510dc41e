"""The same jobs for a model that cannot drive tools, as single constrained decisions."""
