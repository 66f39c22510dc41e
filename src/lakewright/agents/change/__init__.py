"""`build --from`: a saved plan, changed as the user says and no further."""
