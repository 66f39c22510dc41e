"""Tables as Arrow batches: their files, types, totals and digests."""
