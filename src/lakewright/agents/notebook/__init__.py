"""`notebook`: from a series of intents to pandas code that has run."""
