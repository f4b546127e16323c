"""Bodies that bend, in a floating frame."""
