/* The few dense kernels that the core needs. A matrix is stored row after row. */
#ifndef DM_ALGEBRA_H
#define DM_ALGEBRA_H

#include <stdbool.h>

#include "dm_real.h"

dm_real dm_dot(const dm_real *one, const dm_real *other, int length);

/* Add weights[k] times a row to `sum`, for each k below `count`. The row is number places[k], or k if that is NULL.
 * Rows start `stride` apart. With a matrix stored by columns, this is its product with a vector. */
void dm_add_rows(dm_real *sum, int length, const dm_real *rows, int stride, const int *places, const dm_real *weights,
                 int count);

/* Solve M x = b by LDL'. `system` is [M b], with size + 1 columns; only its upper triangle is read, and it is
 * overwritten. False unless M is positive definite. */
bool dm_solve(dm_real *system, int size, dm_real *x);

#endif
