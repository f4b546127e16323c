"""All that design needs: a model with its channels, loads, period and delay."""
