"""The Python API, which the command line also calls. Each function returns a ``Record``, or raises
a ``LakewrightError`` whose ``record`` says how far it got."""
