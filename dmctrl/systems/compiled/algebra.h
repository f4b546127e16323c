/* Vectors, sparse products, and working memory. */
#ifndef DM_ALGEBRA_H
#define DM_ALGEBRA_H
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "structs.h"

#define DM_NO_MEMORY (-1)

/* It hands out parts of one block. With no block it only adds up their sizes. */
typedef struct {
    char *block;
    size_t used;
} dm_arena;

static inline void *take_bytes(dm_arena *arena, size_t bytes)
{
    char *part = arena->block ? arena->block + arena->used : NULL;
    arena->used += (bytes + 15) / 16 * 16;
    return part;
}

static inline double *take(dm_arena *arena, int count) { return take_bytes(arena, (size_t)count * sizeof(double)); }

static inline int *take_ints(dm_arena *arena, int count) { return take_bytes(arena, (size_t)count * sizeof(int)); }

static inline void clear(int count, double *x) { memset(x, 0, (size_t)count * sizeof(double)); }

static inline void copy(int count, const double *from, double *to) { memcpy(to, from, (size_t)count * sizeof(double)); }

static inline void fill(int count, double value, double *x)
{
    for (int i = 0; i < count; i++) x[i] = value;
}

static inline void add_scaled(int count, double factor, const double *restrict x, double *restrict sum)
{
    int i = 0;
    for (; i + 4 <= count; i += 4) /* one vector instruction, also at -O2 */
        for (int j = 0; j < 4; j++) sum[i + j] += factor * x[i + j];
    for (; i < count; i++) sum[i] += factor * x[i];
}

static inline double dot(int count, const double *x, const double *y)
{
    double sums[4] = {0}, rest = 0;
    int i = 0;
    for (; i + 4 <= count; i += 4)
        for (int j = 0; j < 4; j++) sums[j] += x[i + j] * y[i + j];
    for (; i < count; i++) rest += x[i] * y[i];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest;
}

/* The largest magnitude, or NaN if there is one. */
static inline double largest(int count, const double *x)
{
    double most = 0;
    for (int i = 0; i < count; i++) {
        if (isnan(x[i])) return x[i];
        if (fabs(x[i]) > most) most = fabs(x[i]);
    }
    return most;
}

static inline int entries(const dm_sparse *matrix) { return matrix->starts[matrix->rows]; }

static inline dm_sparse with_values(dm_sparse pattern, const double *values)
{
    pattern.values = values;
    return pattern;
}

static inline double row_times(const dm_sparse *matrix, int row, const double *x)
{
    double sum = 0;
    for (int at = matrix->starts[row]; at < matrix->starts[row + 1]; at++)
        sum += matrix->values[at] * x[matrix->columns[at]];
    return sum;
}

static inline void add_row(const dm_sparse *matrix, int row, double factor, double *restrict sum)
{
    for (int at = matrix->starts[row]; at < matrix->starts[row + 1]; at++)
        sum[matrix->columns[at]] += factor * matrix->values[at];
}

static inline void multiply(const dm_sparse *matrix, const double *x, double *restrict product)
{
    for (int row = 0; row < matrix->rows; row++) product[row] = row_times(matrix, row, x);
}

/* sum += factor matrix' x */
static inline void add_transposed(const dm_sparse *matrix, double factor, const double *x, double *restrict sum)
{
    for (int row = 0; row < matrix->rows; row++) add_row(matrix, row, factor * x[row], sum);
}

#endif
