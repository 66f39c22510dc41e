"""SQL as text: the read-only rule, dialects, and dividing a query among its sources."""
