"""Plans that have run, explained from their own steps. No model has a say in it."""
