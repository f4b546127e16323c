"""The C core on the host: a design as its tables, and the calls into it."""
