"""One module for each format of measured file. `tables/table.py` has their registry."""
