/* The forces of contacts and dry friction in an iteration of Newton's method. */
#include "balance.h"
#include "band.h"

static void solve_linear(const Step *step, const double *g, double *change, double *gains)
{
    (step->is_banded ? solve_band : solve_null_space)(step, g, change, gains);
}

/* After the factorisation. It overwrites `balance`. */
static void find_responses(const Step *step)
{
    const dm_sparse *rows = &step->linkage->coulomb.rows;
    for (int k = 0; k < rows->rows; k++) {
        double *change = step->changes_by + k * step->n;
        clear(step->n, step->balance);
        add_row(rows, k, -step->linkage->step_s, step->balance);
        solve_linear(step, NULL, change, step->gains_by + k * step->m);
        for (int i = 0; i < step->m; i++) step->gains_by[k * step->m + i] /= step->linkage->step_s;
        for (int i = 0; i < rows->rows; i++) step->mobility[k * rows->rows + i] = -row_times(rows, i, change);
    }
}

static double gap_at(const dm_coulomb *coulomb, int contact, const double *z)
{
    return row_times(&coulomb->rows, contact, z) - coulomb->offsets[contact];
}

/* Such a one gives no force. If it reaches its plane, the step is Python's. */
static int may_bounce(const Step *step, int contact)
{
    const dm_coulomb *coulomb = &step->linkage->coulomb;
    return coulomb->restitution[contact] > 0 && gap_at(coulomb, contact, step->level) > step->linkage->touching;
}

/* `trial` gets the forces that keep the laws, and `change` and `gains` take them in. */
static void balance_forces(const Step *step)
{
    const dm_linkage *linkage = step->linkage;
    const dm_coulomb *coulomb = &linkage->coulomb;
    const double h = linkage->step_s;
    const int count = coulomb->rows.rows, constraints = entries(&coulomb->normals) ? step->m : 0;
    double *rates = step->slips, *before = rates + count;
    const dm_trial trial = {count, constraints, step->trial, rates, step->loads, before + count, before, step->mobility,
                            step->gains_by, linkage->least_mobility * h, linkage->settled};
    multiply(&coulomb->rows, step->before, before);
    for (int k = 0; k < count; k++)
        rates[k] = row_times(&coulomb->rows, k, step->velocity) - row_times(&coulomb->rows, k, step->change);
    for (int k = 0; k < coulomb->contacts; k++)
        rates[k] += may_bounce(step, k) ? INFINITY : fmax(gap_at(coulomb, k, step->level), 0) / h;
    for (int k = 0; k < constraints; k++) step->loads[k] = step->multipliers[k] + step->gains[k] / h;
    copy(count, step->forces, step->trial);
    dm_balance(coulomb, &trial);
    for (int k = 0; k < count; k++) {
        add_scaled(step->n, step->trial[k] - step->forces[k], step->changes_by + k * step->n, step->change);
        add_scaled(step->m, h * (step->trial[k] - step->forces[k]), step->gains_by + k * step->m, step->gains);
    }
}

/* Whether a contact that may bounce reaches its plane, or no force has kept another out of its own. */
static int strikes(const Step *step)
{
    const dm_linkage *linkage = step->linkage;
    for (int k = 0; k < linkage->coulomb.contacts; k++) {
        const double gap = gap_at(&linkage->coulomb, k, step->level);
        const double least = may_bounce(step, k) ? linkage->touching : fmin(gap, 0) - linkage->sunk;
        if (gap + linkage->step_s * row_times(&linkage->coulomb.rows, k, step->velocity) < least) return 1;
    }
    return 0;
}
