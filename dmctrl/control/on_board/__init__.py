"""A controller that runs on the board: its numbers in that arithmetic, and what it needs there."""
