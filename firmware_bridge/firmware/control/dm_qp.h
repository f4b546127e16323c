/* A QP with simple bounds, by block pivoting: guess the active set, solve for the rest, and fix the guess. */
#ifndef DM_QP_H
#define DM_QP_H

#include "dm_algebra.h"

/* Scale it until its bounds and the Hessian's mean diagonal are near one. */
typedef struct {
    int size, most_passes;
    const dm_real *hessian;
    const dm_real *inverse; /* of the Hessian, or NULL. With it, no pass factorises more than half of the variables */
} dm_qp;

typedef struct {
    signed char *sides;       /* +1 where the upper bound is active, -1 for the lower, else 0. It is the warm start */
    dm_real *x, *multipliers; /* size each */
    int *places;              /* size */
    dm_real *work;            /* DM_QP_WORK(size) with the inverse, and else DM_QP_WORK(2 * size) */
} dm_qp_state;

#define DM_QP_WORK(size) (((size) / 2) * ((size) / 2 + 1) + 2 * (size))

#define DM_QP_UNFINISHED 0 /* `x` is the last pass's, and may be outside the bounds */
#define DM_QP_SINGULAR (-1)

/* Find the point within the bounds that is nearest to `goal`, in the Hessian's measure. It returns the number of
 * passes if `x` meets every optimality condition. */
int dm_qp_solve(const dm_qp *qp, dm_qp_state *state, const dm_real *goal, const dm_real *lower, const dm_real *upper);

#endif
