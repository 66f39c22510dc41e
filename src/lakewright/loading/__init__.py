"""What a load works out before it stages: ownership, cursors, drift and deletions."""
