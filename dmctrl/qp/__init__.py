"""One small interface to quadratic programs, with OSQP and DAQP behind it."""
