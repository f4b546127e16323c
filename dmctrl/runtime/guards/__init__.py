"""Watchers that end a run when the samples say that something is wrong."""
