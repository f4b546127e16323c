"""A linkage's step and its derivatives in C. step.py has the equations, and is what runs without a compiler."""
