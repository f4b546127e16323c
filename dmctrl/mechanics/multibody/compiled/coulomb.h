/* The forces of contacts and dry friction in an iteration of Newton's method, as `balanced` in coulomb.py. */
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
    return coulomb->restitution[contact] > 0 && gap_at(coulomb, contact, step->level) > coulomb->touching;
}

static double own_mobility(const Step *step, int row)
{
    const dm_coulomb *coulomb = &step->linkage->coulomb;
    return fmax(step->mobility[row * (coulomb->rows.rows + 1)], coulomb->least_mobility * step->linkage->step_s);
}

/* Returns how much that changes its own rate. */
static double set_force(const Step *step, int row, double force)
{
    const dm_coulomb *coulomb = &step->linkage->coulomb;
    const double change = force - step->trial[row];
    if (change == 0) return 0;
    step->trial[row] = force;
    add_scaled(coulomb->rows.rows, change, step->mobility + row * coulomb->rows.rows, step->slips);
    if (entries(&coulomb->normals))
        add_scaled(step->m, change / step->linkage->step_s, step->gains_by + row * step->m, step->loads);
    return fabs(change) * own_mobility(step, row);
}

/* On one row or two. `feedback` is how much a change in it changes `most`, which would make whole steps swing. */
static double set_friction(const Step *step, int first, int count, double most, double feedback)
{
    const double own = fmax(own_mobility(step, first), own_mobility(step, first + count - 1));
    double holding[2] = {0, 0}, before[2] = {0, 0}, largest_change = 0;
    for (int at = 0; at < count; at++) {
        holding[at] = step->trial[first + at] - step->slips[first + at] / own;
        before[at] = row_times(&step->linkage->coulomb.rows, first + at, step->before);
    }
    const double speed = sqrt(dot(2, before, before)), onward = dot(2, holding, before);
    if (onward > 0 && speed > 0) add_scaled(2, -fmin(onward / speed, speed / own) / speed, before, holding);
    const double size = sqrt(dot(2, holding, holding)), share = size <= most ? 1 : most / size;
    const double lag = most > 0 ? 1 - 1 / (1 + feedback) : 0;
    for (int at = 0; at < count; at++) {
        const double wanted = share * holding[at], now = step->trial[first + at];
        largest_change = fmax(largest_change, set_force(step, first + at, wanted + lag * (now - wanted)));
    }
    return largest_change;
}

static double sweep(const Step *step)
{
    const dm_coulomb *coulomb = &step->linkage->coulomb;
    const dm_sparse *normals = &coulomb->normals;
    const int contacts = coulomb->contacts, tangents = coulomb->tangents;
    double moved = 0;
    for (int at = 0; at < contacts; at++) {
        moved = fmax(moved, set_force(step, at, fmax(step->trial[at] - step->slips[at] / own_mobility(step, at), 0)));
        const int first = contacts + at * tangents;
        double coupling = 0;
        for (int row = first; row < first + tangents; row++)
            coupling = fmax(coupling, fabs(step->mobility[row * coulomb->rows.rows + at]) / own_mobility(step, at));
        const double coefficient = coulomb->coefficient[at];
        moved = fmax(moved, set_friction(step, first, tangents, coefficient * step->trial[at], coefficient * coupling));
    }
    for (int joint = 0; joint < normals->rows; joint++) {
        const int row = coulomb->rows.rows - normals->rows + joint;
        double load = 0, coupling = 0;
        for (int at = normals->starts[joint]; at < normals->starts[joint + 1]; at++) {
            load = hypot(load, step->loads[normals->columns[at]]);
            coupling = hypot(coupling, step->gains_by[row * step->m + normals->columns[at]] / step->linkage->step_s);
        }
        const double coefficient = coulomb->coefficient[contacts + joint];
        const double most = coulomb->force[contacts + joint] + coefficient * load;
        moved = fmax(moved, set_friction(step, row, 1, most, coefficient * coupling));
    }
    return moved;
}

/* `trial` gets the forces that keep the laws, and `change` and `gains` take them in. */
static void balance_forces(const Step *step)
{
    const dm_coulomb *coulomb = &step->linkage->coulomb;
    const double h = step->linkage->step_s;
    const int count = coulomb->rows.rows;
    for (int k = 0; k < count; k++)
        step->slips[k] = row_times(&coulomb->rows, k, step->velocity) - row_times(&coulomb->rows, k, step->change);
    for (int k = 0; k < coulomb->contacts; k++)
        step->slips[k] += may_bounce(step, k) ? INFINITY : fmax(gap_at(coulomb, k, step->level), 0) / h;
    for (int k = 0; k < step->m; k++) step->loads[k] = step->multipliers[k] + step->gains[k] / h;
    copy(count, step->forces, step->trial);
    for (int done = 0; done < coulomb->sweeps && sweep(step) > coulomb->settled; done++) continue;
    for (int k = 0; k < count; k++) {
        add_scaled(step->n, step->trial[k] - step->forces[k], step->changes_by + k * step->n, step->change);
        add_scaled(step->m, step->trial[k] - step->forces[k], step->gains_by + k * step->m, step->gains);
    }
}

static int strikes(const Step *step)
{
    const dm_coulomb *coulomb = &step->linkage->coulomb;
    for (int k = 0; k < coulomb->contacts; k++) {
        const double travel = step->linkage->step_s * row_times(&coulomb->rows, k, step->velocity);
        if (may_bounce(step, k) && gap_at(coulomb, k, step->level) + travel < coulomb->touching) return 1;
    }
    return 0;
}
