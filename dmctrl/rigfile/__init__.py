"""The rig file: YAML with a place for each error, checked by the features' own options."""
