/* The functions of linkage.h. */
#include "jacobian.h"

static int argument_count(const dm_linkage *linkage)
{
    return 2 * linkage->size + linkage->actuators.rows + linkage->friction.rows.rows;
}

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
    derivative.right = take(arena, 2 * n * argument_count(linkage));
    return derivative;
}

size_t dm_work_bytes(const dm_linkage *linkage)
{
    dm_arena sizing = {NULL, 0};
    step_in(linkage, &sizing);
    derivative_in(linkage, &sizing);
    return sizing.used;
}

/* (z', v', zeros for the forces, each slide's friction) */
static void write_values(const Step *step, double *values)
{
    const dm_linkage *linkage = step->linkage;
    const int n = step->n;
    copy(2 * n, state_beside(step, 1, step->velocity), values);
    clear(linkage->actuators.rows, values + 2 * n);
    for (int j = 0; j < n; j++) step->rates[j] = (step->before[j] + step->velocity[j]) / 2;
    values += 2 * n + linkage->actuators.rows;
    for (int slide = 0; slide < linkage->friction.rows.rows; slide++)
        values[slide] = slide_at(&linkage->friction, slide, step->rates, step->multipliers).force;
}

void dm_step(const void *data, const double *arguments, double t, double *values, double *seconds, void *work)
{
    const dm_linkage *linkage = data;
    dm_arena arena = {work, 0};
    Step step = step_in(linkage, &arena);
    const int is_solved = take_step(&step, arguments, t, NULL);
    write_values(&step, values);
    if (!seconds) return;
    const int states = 2 * step.n, known = states + linkage->actuators.rows, rank = 2 * (step.n - step.kept);
    const Derivative factors = derivative_in(linkage, &arena);
    clear(rank * states, factors.left);
    clear(rank * known, factors.right);
    const int is_regular = is_solved && differentiate(&step, factors.left, factors.right, factors.work);
    fill(known * known, is_regular ? 0 : NAN, seconds);
    for (int k = 0; k < rank; k++)
        for (int i = 0; i < states; i++)
            add_scaled(known, factors.left[k * states + i], factors.right + k * known, seconds + i * known);
}

int dm_step_rows(const dm_linkage *linkage, int count, const double *arguments, const double *times,
                 const double *guesses, double *values, int rank, double *left, double *right, int *needed)
{
    const int n = linkage->size, width = argument_count(linkage), known = 2 * n + linkage->actuators.rows;
    dm_arena arena = {malloc(dm_work_bytes(linkage)), 0};
    if (!arena.block) return DM_NO_MEMORY;
    Step step = step_in(linkage, &arena);
    double *work = derivative_in(linkage, &arena).work;
    int status = 0;
    for (int row = 0; row < count; row++, arguments += width, values += width) {
        const double *guess = guesses ? guesses + (size_t)row * (size_t)n : NULL;
        const int is_solved = take_step(&step, arguments, times[row], guess), own = 2 * (n - step.kept);
        write_values(&step, values);
        if (!rank) continue;
        fill(rank * 2 * n, is_solved ? 0 : NAN, left);
        clear(rank * known, right);
        if (is_solved && own > *needed) *needed = own;
        if (is_solved && own <= rank && !differentiate(&step, left, right, work)) status = DM_SINGULAR;
        left += rank * 2 * n, right += rank * known;
    }
    free(arena.block);
    return status;
}

int dm_solve_rows(const dm_linkage *linkage, int count, const double *arguments, const double *times,
                  const double *guesses, double *levels, double *velocities, double *multipliers, double *mixing,
                  double *normals)
{
    dm_arena arena = {malloc(dm_work_bytes(linkage)), 0};
    if (!arena.block) return DM_NO_MEMORY;
    Step step = step_in(linkage, &arena);
    const size_t n = (size_t)step.n, m = (size_t)step.m;
    int mixed = 0;
    for (size_t row = 0; row < (size_t)count; row++, arguments += argument_count(linkage), mixing += m * m) {
        take_step(&step, arguments, times[row], guesses ? guesses + row * n : NULL);
        copy(step.n, step.level, levels + row * n);
        copy(step.n, step.velocity, velocities + row * n);
        copy(step.m, step.multipliers, multipliers + row * m);
        spread_out(&step, &step.normals, normals + row * m * n);
        for (int i = 0; i < step.m; i++)
            for (int k = 0; k < step.m; k++)
                mixing[i * step.m + k] = !step.is_mixed ? i == k : k < step.kept ? step.mixing[k * step.m + i] : 0;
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
    for (int row = 0; row < count; row++, poses += step.n) project(linkage, poses, step.at_level, step.matrix);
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
