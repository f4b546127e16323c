"""Plots and tables of plans and logs."""
