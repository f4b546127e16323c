/* The functions of linkage.h. */
#include "jacobian.h"

static int argument_count(const dm_linkage *linkage) { return 2 * linkage->size + linkage->actuators.rows; }

/* For `differentiate`. */
typedef struct {
    double *work, *left, *right;
} Derivative;

static Derivative derivative_in(const dm_linkage *linkage, dm_arena *arena)
{
    const int n = linkage->size;
    Derivative derivative;
    derivative.work = take(arena, 2 * n * n);
    derivative.left = take(arena, 4 * n * n);
    derivative.right = take(arena, 2 * n * column_count(linkage));
    return derivative;
}

/* What a roll-out keeps of the step before. */
typedef struct {
    int is_known, is_swapped, has_factors;
    double change[]; /* v' - v */
} Past;

static Past *past_in(const dm_linkage *linkage, dm_arena *arena)
{
    return take_bytes(arena, sizeof(Past) + (size_t)linkage->size * sizeof(double));
}

/* A step's G at its next level is the next step's at z0. */
static void swap_factors(Step *step)
{
    const Elimination factors = step->pushing;
    double *basis = step->free;
    step->pushing = step->keeping, step->free = step->tangents;
    step->keeping = factors, step->tangents = basis;
}

/* The last step's change in velocity is a good guess. */
static int take_next_step(Step *step, Past *past, const double *arguments, double t)
{
    const int n = step->n;
    if ((past->is_swapped = !past->is_swapped)) swap_factors(step);
    step->follows = past->is_known;
    step->has_pushing = past->is_known && past->has_factors;
    add_scaled(n, 1, arguments + n, past->change);
    const int is_solved = take_step(step, arguments, t, past->is_known ? past->change : NULL, 0);
    for (int j = 0; j < n; j++) past->change[j] = step->velocity[j] - step->before[j];
    past->is_known = is_solved, past->has_factors = !step->is_mixed && !step->is_banded;
    return is_solved;
}

size_t dm_work_bytes(const dm_linkage *linkage)
{
    dm_arena sizing = {NULL, 0};
    past_in(linkage, &sizing);
    step_in(linkage, &sizing);
    derivative_in(linkage, &sizing);
    return sizing.used;
}

void dm_spline(const double *t, const double *constants, double *value)
{
    const int count = (int)constants[0];
    const double *starts = constants + 1;
    int piece = 0;
    for (int past = count; past - piece > 1;) {
        const int middle = (piece + past) / 2;
        *(starts[middle] <= *t ? &piece : &past) = middle;
    }
    const double *cubic = starts + count + 4 * piece, since = *t - starts[piece];
    *value = ((cubic[0] * since + cubic[1]) * since + cubic[2]) * since + cubic[3];
}

/* (z', v', zeros for the forces) */
static void write_values(const Step *step, double *values)
{
    copy(2 * step->n, state_beside(step, 1, step->velocity), values);
    if (step->strikes) fill(2 * step->n, NAN, values);
    clear(step->linkage->actuators.rows, values + 2 * step->n);
}

void dm_step(const void *data, const double *arguments, double t, double *values, double *seconds, void *work)
{
    const dm_linkage *linkage = data;
    dm_arena arena = {work, 0};
    Past *past = past_in(linkage, &arena);
    Step step = step_in(linkage, &arena);
    const int is_solved = seconds ? take_step(&step, arguments, t, NULL, 1) : take_next_step(&step, past, arguments, t);
    write_values(&step, values);
    if (!seconds) return;
    const int states = 2 * step.n, known = argument_count(linkage), columns = column_count(linkage);
    const int rank = 2 * (step.n - step.kept);
    const Derivative factors = derivative_in(linkage, &arena);
    clear(rank * states, factors.left);
    clear(rank * columns, factors.right);
    const int is_regular = is_solved && differentiate(&step, factors.left, factors.right, factors.work);
    fill(known * known, is_regular ? 0 : NAN, seconds);
    for (int k = 0; k < rank; k++)
        for (int i = 0; i < states; i++)
            add_scaled(known, factors.left[k * states + i], factors.right + k * columns, seconds + i * known);
}

int dm_step_rows(const dm_linkage *linkage, int count, const double *arguments, const double *times,
                 const double *guesses, double *values, double *forces, int rank, double *left, double *right,
                 int *needed)
{
    const int n = linkage->size, width = argument_count(linkage), columns = column_count(linkage);
    dm_arena arena = {malloc(dm_work_bytes(linkage)), 0};
    if (!arena.block) return DM_NO_MEMORY;
    Step step = step_in(linkage, &arena);
    double *work = derivative_in(linkage, &arena).work;
    int status = 0;
    for (int row = 0; row < count; row++, arguments += width, values += width, forces += columns - width) {
        const double *guess = guesses ? guesses + (size_t)row * (size_t)n : NULL;
        const int is_solved = take_step(&step, arguments, times[row], guess, 1), own = 2 * (n - step.kept);
        write_values(&step, values);
        copy(columns - width, step.forces, forces);
        fill(rank * 2 * n, is_solved ? 0 : NAN, left);
        clear(rank * columns, right);
        if (is_solved && own > *needed) *needed = own;
        if (is_solved && own <= rank && !differentiate(&step, left, right, work)) status = DM_SINGULAR;
        left += rank * 2 * n, right += rank * columns;
    }
    free(arena.block);
    return status;
}

/* Whether the arguments start where the solved step ends, so that its factors are exact for them too. */
static int leads_to(const Step *step, const double *arguments)
{
    const dm_linkage *linkage = step->linkage;
    int is_same = step->is_exact && !step->is_banded;
    for (int j = 0; j < step->n && is_same; j++) {
        const double ahead = step->level[j] + linkage->step_s * step->velocity[j];
        is_same = fabs(arguments[j] + linkage->step_s / 2 * arguments[step->n + j] - ahead) <=
                  UNMOVED * linkage->converged * linkage->length * linkage->scales[j];
    }
    return is_same;
}

int dm_solve_rows(const dm_linkage *linkage, int count, const double *arguments, const double *times,
                  const double *guesses, double *levels, double *velocities, double *multipliers, double *forces,
                  double *mixing, double *normals)
{
    dm_arena arena = {malloc(dm_work_bytes(linkage)), 0};
    if (!arena.block) return DM_NO_MEMORY;
    Step step = step_in(linkage, &arena);
    const size_t n = (size_t)step.n, m = (size_t)step.m, rubbing = (size_t)linkage->coulomb.rows.rows;
    int mixed = 0;
    for (size_t row = 0; row < (size_t)count; row++, arguments += argument_count(linkage)) {
        if ((step.has_pushing = leads_to(&step, arguments))) swap_factors(&step);
        take_step(&step, arguments, times[row], guesses ? guesses + row * n : NULL, 0);
        if (step.strikes) fill(step.n, NAN, step.velocity);
        copy(step.n, step.level, levels + row * n);
        copy(step.n, step.velocity, velocities + row * n);
        copy(step.m, step.multipliers, multipliers + row * m);
        copy((int)rubbing, step.forces, forces + row * rubbing);
        if (!normals) continue;
        spread_out(&step, &step.normals, normals + row * m * n);
        for (int i = 0; i < step.m; i++)
            for (int k = 0; k < step.m; k++)
                *mixing++ = !step.is_mixed ? i == k : k < step.kept ? step.mixing[k * step.m + i] : 0;
        mixed += step.is_mixed;
    }
    free(arena.block);
    return mixed;
}

int dm_project_rows(const dm_linkage *linkage, int count, double *poses)
{
    dm_arena arena = {malloc(dm_work_bytes(linkage)), 0};
    if (!arena.block) return DM_NO_MEMORY;
    const Step step = step_in(linkage, &arena);
    for (int row = 0; row < count; row++, poses += step.n) {
        if (linkage->drives.count) constraints_at(linkage, poses, step.at_level);
        copy(linkage->drives.count, step.at_level, step.shifts);
        project(linkage, poses, step.shifts, step.at_level, step.matrix);
    }
    free(arena.block);
    return 0;
}

int dm_tangent_rows(const dm_linkage *linkage, int count, const double *poses, int freedom, double *tangents)
{
    dm_arena arena = {malloc(dm_work_bytes(linkage)), 0};
    if (!arena.block) return DM_NO_MEMORY;
    Step step = step_in(linkage, &arena);
    const int n = step.n;
    for (int row = 0; row < count; row++, poses += n, tangents += freedom * n) {
        step.normals = constraints_at(linkage, poses, step.at_level);
        step.is_mixed = 0, step.kept = step.m;
        spread_out(&step, &step.normals, step.matrix);
        int is_found = step.m == n - freedom && factorise_rows(&step, &step.keeping, step.tangents);
        if (!is_found) {
            find_independent(&step, n - freedom, 0);
            spread_out(&step, &step.normals, step.matrix);
            is_found = factorise_rows(&step, &step.keeping, step.tangents);
        }
        if (!is_found) fill(freedom * n, NAN, step.tangents);
        copy(freedom * n, step.tangents, tangents);
    }
    free(arena.block);
    return 0;
}
