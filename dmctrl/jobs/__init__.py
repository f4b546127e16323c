"""The public verbs. Each loads a rig and calls downward."""
