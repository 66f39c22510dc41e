"""The tools that ship with Lakewright. Each file is copied whole into the plans that use it."""
