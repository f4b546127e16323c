"""The optimal control problem, and the file that stores its solution."""
