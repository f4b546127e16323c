/* The derivative of a step that is solved, as a product left' right of twice as many rows as it has freedom.
 *
 * The next state depends only on how far z0 moves along each allowed motion, and on the arriving momentum along N. */
#include "newton.h"

/* The state, the inputs, and the forces of contact and dry friction, which otherwise stay as they are. */
static int column_count(const dm_linkage *linkage)
{
    return 2 * linkage->size + linkage->actuators.rows + linkage->coulomb.rows.rows;
}

/* Motions that z0 may make, orthonormal as a projection measures them. */
static int find_allowed(Step *step, double *allowed)
{
    const int n = step->n, freedom = n - step->kept;
    const double *pliancy = step->linkage->pliancy;
    if (entries(&step->linkage->friction.normals)) {
        spread_out(step, &step->normals, step->matrix);
        if (!factorise_rows(step, &step->keeping, allowed)) return 0;
    } else {
        copy(freedom * n, step->free, allowed);
    }
    for (double *motion = allowed; motion < allowed + freedom * n; motion += n) {
        for (int j = 0; j < n; j++) motion[j] /= pliancy[j];
        for (const double *earlier = allowed; earlier < motion; earlier += n)
            add_scaled(n, -dot(n, earlier, motion), earlier, motion);
        const double reciprocal = 1 / sqrt(dot(n, motion, motion));
        for (int j = 0; j < n; j++) motion[j] *= reciprocal;
    }
    return 1;
}

/* `work` has room for two matrices of n x n. Returns 0 if the step is singular. */
static int differentiate(Step *step, double *left, double *right, double *work)
{
    const dm_linkage *linkage = step->linkage;
    const int n = step->n, freedom = n - step->kept, known = column_count(linkage);
    const double h = linkage->step_s;
    double *allowed = work, *by_level = work + n * n; /* the second is N' (the balance by z0, less A / h) */
    if (!find_allowed(step, allowed)) return 0;
    if (!step->is_exact || linkage->friction.rows.rows) { /* friction also follows the multipliers' last change */
        look_ahead(step);
        if (!factorise_null_space(step, 0)) return 0;
    }

    angles_at(&linkage->constraints, step->level, step->forms);
    for (int i = 0; i < freedom; i++) {
        const double *motion = step->free + i * n, *leaving = momentum_along(step, &step->hessian, -1, motion);
        for (int j = 0; j < n; j++) by_level[i * n + j] = leaving[j] - step->inertia[i * n + j] / h;
        copy(n, step->level, step->x);
        copy(n, motion, step->x + n);
        const dm_sparse bent = normals_along(linkage, step->x, step->forms, step->bent);
        add_transposed(&bent, -h, step->multipliers, by_level + i * n);
    }
    double *state = state_beside(step, -1, step->before);
    const dm_sparse earlier = lagrangian_hessian(linkage, state, step->t, step->hessian_values);
    for (int i = 0; i < freedom; i++) {
        const double *motion = step->free + i * n, *arriving = momentum_along(step, &earlier, 1, motion);
        double *along = right + i * known, *momentum = right + (freedom + i) * known;
        for (int j = 0; j < n; j++) {
            along[j] = allowed[i * n + j] / linkage->pliancy[j], along[n + j] = h / 2 * along[j];
            allowed[i * n + j] *= linkage->pliancy[j];
            by_level[i * n + j] -= arriving[j];
            momentum[n + j] = arriving[n + j] - h / 2 * arriving[j];
            step->spare[j] = -motion[j];
        }
        add_drag_along(step, step->spare, momentum + n);
        for (int at = 0; at < linkage->actuators.rows; at++)
            momentum[2 * n + at] = h * row_times(&linkage->actuators, at, motion);
        for (int at = 0; at < linkage->coulomb.rows.rows; at++)
            momentum[2 * n + linkage->actuators.rows + at] = h * row_times(&linkage->coulomb.rows, at, motion);
    }
    for (int k = 0; k < freedom; k++) {
        const double *motion = allowed + k * n;
        double *moved = left + k * 2 * n, *pushed = left + (freedom + k) * 2 * n;
        for (int j = 0; j < n; j++) moved[n + j] = -motion[j] / h; /* which leaves the next level where it is */
        for (int i = 0; i < freedom; i++) step->small[i] = -dot(n, by_level + i * n, motion);
        add_tangential(step, moved + n);
        for (int i = 0; i < freedom; i++) step->small[i] = i == k;
        add_tangential(step, pushed + n);
        for (int j = 0; j < n; j++) moved[j] = motion[j] + h / 2 * moved[n + j], pushed[j] = h / 2 * pushed[n + j];
    }
    return 1;
}
