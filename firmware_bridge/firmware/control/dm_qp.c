#include "dm_qp.h"

#include <stddef.h>

/* A pass fixes the faults that are at least this share of the worst of their kind. Fixing them all at once can cycle.
 * What is left of (1 - share) falls with each pass, so a long search ends up fixing one at a time. */
#define JOINING_SHARE ((dm_real)0.4)
#define RELEASING_SHARE ((dm_real)0.5)
#define PATIENCE ((dm_real)0.95)

/* The upper triangle of those rows and columns, with room for a right-hand side. */
static void gather(dm_real *system, const dm_real *matrix, int size, const int *places, int count) {
    for (int row = 0; row < count; row++, system += count + 1) {
        const dm_real *from = matrix + places[row] * size;
        for (int column = row; column < count; column++) system[column] = from[places[column]];
    }
}

/* With the active variables at their bounds, x = goal - inverse(H) multipliers. */
static bool solve_for_multipliers(const dm_qp *qp, dm_qp_state *state, const dm_real *goal, int count) {
    int size = qp->size, *places = state->places;
    dm_real *held = state->work, *pushes = held + size, *system = pushes + size, *x = state->x;
    gather(system, qp->inverse, size, places, count);
    for (int k = 0; k < count; k++) {
        held[k] = x[places[k]];
        system[k * (count + 1) + count] = held[k] - goal[places[k]];
    }
    if (!dm_solve(system, count, pushes)) return false;
    for (int at = 0; at < size; at++) x[at] = goal[at];
    dm_add_rows(x, size, qp->inverse, size, places, pushes, count);
    for (int k = 0; k < count; k++) {
        x[places[k]] = held[k];
        state->multipliers[places[k]] = -pushes[k];
    }
    return true;
}

/* The multipliers are H (goal - x), and zero where a variable is free. Those come last in `places`. */
static bool solve_for_free(const dm_qp *qp, dm_qp_state *state, const dm_real *goal, int active) {
    int size = qp->size, count = size - active, *places = state->places, *free = places + active;
    dm_real *gaps = state->work, *values = gaps + size, *system = values + size, *multipliers = state->multipliers;
    for (int k = 0; k < active; k++) gaps[k] = goal[places[k]] - state->x[places[k]];
    dm_add_rows(multipliers, size, qp->hessian, size, places, gaps, active);
    gather(system, qp->hessian, size, free, count);
    for (int k = 0; k < count; k++) system[k * (count + 1) + count] = -multipliers[free[k]];
    if (!dm_solve(system, count, values)) return false;
    dm_add_rows(multipliers, size, qp->hessian, size, free, values, count);
    for (int k = 0; k < count; k++) {
        state->x[free[k]] = goal[free[k]] - values[k];
        multipliers[free[k]] = 0;
    }
    return true;
}

int dm_qp_solve(const dm_qp *qp, dm_qp_state *state, const dm_real *goal, const dm_real *lower, const dm_real *upper) {
    int size = qp->size;
    signed char *sides = state->sides;
    dm_real *x = state->x, *multipliers = state->multipliers, left = 1;
    for (int pass = 1; pass <= qp->most_passes; pass++, left *= PATIENCE) {
        int active = 0, free = size;
        for (int at = 0; at < size; at++) {
            multipliers[at] = 0;
            x[at] = sides[at] > 0 ? upper[at] : sides[at] < 0 ? lower[at] : goal[at];
            state->places[sides[at] ? active++ : --free] = at;
        }
        if (active > 0) {
            bool is_dual = qp->inverse != NULL && 2 * active < size;
            if (!(is_dual ? solve_for_multipliers : solve_for_free)(qp, state, goal, active)) return DM_QP_SINGULAR;
        }

        dm_real farthest = 0, hardest = 0, sum = 0;
        for (int at = 0; at < size; at++) {
            farthest = dm_max(farthest, dm_max(x[at] - upper[at], lower[at] - x[at]));
            hardest = dm_max(hardest, -sides[at] * multipliers[at]);
            sum += x[at];
        }
        if (!dm_is_finite(sum)) return DM_QP_SINGULAR;
        if (farthest <= DM_TOLERANCE && hardest <= DM_TOLERANCE) return pass;
        dm_real joining = dm_max(farthest * (1 - left * (1 - JOINING_SHARE)), DM_TOLERANCE);
        dm_real releasing = dm_max(hardest * (1 - left * (1 - RELEASING_SHARE)), DM_TOLERANCE);
        for (int at = 0; at < size; at++) {
            if (-sides[at] * multipliers[at] >= releasing) sides[at] = 0;
            if (x[at] - upper[at] >= joining) sides[at] = 1;
            if (lower[at] - x[at] >= joining) sides[at] = -1;
        }
    }
    return DM_QP_UNFINISHED;
}
