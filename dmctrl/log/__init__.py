"""The MCAP log."""
