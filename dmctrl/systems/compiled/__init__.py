"""A nonlinear System's steps in C. The kernels are the same for every model, which reaches them as data."""
