/* What Python hands to every kernel. cffi reads this file too. */
#ifndef DM_STRUCTS_H
#define DM_STRUCTS_H
#include <stddef.h>

/* Compressed sparse rows. */
typedef struct {
    int rows;
    const int *starts, *columns;
    const double *values;
} dm_sparse;

/* Generated from parsed expressions. */
typedef struct {
    void (*evaluate)(const double *variables, const double *constants, double *results);
    const double *constants;
} dm_formula;

/* A map from `size` arguments to as many values, as `Nonlinearity` in equations.py. */
typedef struct {
    int size, second_count;
    size_t work_bytes;
    const void *data;
    /* `seconds` is NULL unless the step is implicit. Where there is no value it gives NaN.
     * `work` starts as zeros in a roll-out, and lasts from step to step. */
    void (*evaluate)(const void *data, const double *arguments, double t, double *values, double *seconds, void *work);
} dm_nonlinearity;

#endif
