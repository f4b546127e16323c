/* `balanced` of coulomb.py. Its sweeps are extrapolated as nonlinear conjugate gradients are, which saves most. */
#include "algebra.h"
#include "linkage.h"

static double own_mobility(const dm_trial *trial, int row)
{
    return fmax(trial->mobility[row * (trial->rows + 1)], trial->least);
}

/* Returns how much that changes its own rate. */
static double set_force(const dm_trial *trial, int row, double force)
{
    const double change = force - trial->forces[row];
    if (change == 0) return 0;
    trial->forces[row] = force;
    add_scaled(trial->rows, change, trial->mobility + row * trial->rows, trial->rates);
    add_scaled(trial->constraints, change, trial->by_forces + row * trial->constraints, trial->multipliers);
    return fabs(change) * own_mobility(trial, row);
}

/* On one row or two. `feedback` is how much a change in it changes `most`, which would make whole steps swing. */
static double set_friction(const dm_trial *trial, int first, int count, double most, double feedback)
{
    const double own = fmax(own_mobility(trial, first), own_mobility(trial, first + count - 1));
    double holding[2] = {0, 0}, before[2] = {0, 0}, moved = 0;
    for (int at = 0; at < count; at++) {
        holding[at] = trial->forces[first + at] - trial->rates[first + at] / own;
        before[at] = trial->before[first + at];
    }
    const double speed = sqrt(dot(2, before, before)), onward = dot(2, holding, before);
    if (onward > 0 && speed > 0) add_scaled(2, -fmin(onward / speed, speed / own) / speed, before, holding);
    const double size = sqrt(dot(2, holding, holding)), share = size <= most ? 1 : most / size;
    const double lag = most > 0 ? 1 - 1 / (1 + feedback) : 0;
    for (int at = 0; at < count; at++) {
        const double wanted = share * holding[at], now = trial->forces[first + at];
        moved = fmax(moved, set_force(trial, first + at, wanted + lag * (now - wanted)));
    }
    return moved;
}

static double sweep(const dm_coulomb *coulomb, const dm_trial *trial)
{
    const dm_sparse *normals = &coulomb->normals;
    const int contacts = coulomb->contacts, tangents = coulomb->tangents;
    double moved = 0;
    for (int at = 0; at < contacts; at++) {
        const int first = contacts + at * tangents;
        const double own = own_mobility(trial, at), coefficient = coulomb->coefficient[at];
        double coupling = 0;
        moved = fmax(moved, set_force(trial, at, fmax(trial->forces[at] - trial->rates[at] / own, 0)));
        for (int row = first; row < first + tangents; row++)
            coupling = fmax(coupling, fabs(trial->mobility[row * trial->rows + at]) / own);
        const double most = coefficient * trial->forces[at];
        moved = fmax(moved, set_friction(trial, first, tangents, most, coefficient * coupling));
    }
    for (int joint = 0; joint < normals->rows; joint++) {
        const int row = trial->rows - normals->rows + joint;
        double load = 0, coupling = 0;
        for (int at = normals->starts[joint]; at < normals->starts[joint + 1]; at++) {
            load = hypot(load, trial->multipliers[normals->columns[at]]);
            coupling = hypot(coupling, trial->by_forces[row * trial->constraints + normals->columns[at]]);
        }
        const double coefficient = coulomb->coefficient[contacts + joint];
        const double most = coulomb->force[contacts + joint] + coefficient * load;
        moved = fmax(moved, set_friction(trial, row, 1, most, coefficient * coupling));
    }
    return moved;
}

void dm_balance(const dm_coulomb *coulomb, const dm_trial *trial)
{
    double *changes = trial->work, *direction = trial->work + trial->rows, last = 0;
    for (int done = 1;; done++) {
        double square = 0;
        copy(trial->rows, trial->forces, changes);
        if (!(sweep(coulomb, trial) > trial->settled) || done == coulomb->sweeps) return;
        for (int k = 0; k < trial->rows; k++) {
            changes[k] = trial->forces[k] - changes[k];
            square += changes[k] * changes[k] * own_mobility(trial, k);
        }
        if (!(square < last)) clear(trial->rows, direction); /* it starts afresh */
        for (int k = 0; k < trial->rows; k++) {
            if (direction[k] != 0) set_force(trial, k, trial->forces[k] + (direction[k] *= square / last));
            direction[k] += changes[k];
        }
        last = square;
    }
}
