"""`eval`: scoring the product on tasks with gold answers, through the API that users call."""
