/* Steps of `dm_equations`, by Newton's method where they are implicit. */
#include "algebra.h"
#include "kernels.h"

typedef struct {
    double *w, *arguments, *gradients, *seconds, *change, *row, *factors;
    void *inner;
} Work;

static Work work_in(const dm_equations *equations, dm_arena *arena)
{
    Work work;
    size_t inner = 0;
    int seconds = 0;
    for (int at = 0; at < equations->couplings; at++) {
        const dm_nonlinearity *map = equations->nonlinearities[at];
        seconds += map->second_count;
        if (map->work_bytes > inner) inner = map->work_bytes;
    }
    work.w = take(arena, equations->known + equations->size);
    work.arguments = take(arena, equations->inputs.rows);
    work.gradients = take(arena, equations->inputs.rows);
    work.change = take(arena, equations->size);
    work.row = take(arena, equations->size);
    work.seconds = equations->is_explicit ? NULL : take(arena, seconds);
    work.factors = equations->is_explicit ? equations->constant_factors : take(arena, entries(&equations->factors));
    work.inner = take_bytes(arena, inner);
    return work;
}

/* In place, row by row. The diagonal ends as its reciprocal. */
static void factorise(const dm_equations *equations, double *values, double *row)
{
    const int *starts = equations->factors.starts, *columns = equations->factors.columns;
    for (int i = 0; i < equations->size; i++) {
        for (int at = starts[i]; at < starts[i + 1]; at++) row[columns[at]] = values[at];
        for (int at = starts[i]; at < equations->diagonal[i]; at++) {
            const int earlier = columns[at], pivot = equations->diagonal[earlier];
            const double factor = row[earlier] *= values[pivot];
            for (int other = pivot + 1; other < starts[earlier + 1]; other++)
                row[columns[other]] -= factor * values[other];
        }
        row[i] = 1 / row[i];
        for (int at = starts[i]; at < starts[i + 1]; at++) values[at] = row[columns[at]];
    }
}

static void divide(const dm_equations *equations, const double *values, double *x)
{
    const int *starts = equations->factors.starts, *columns = equations->factors.columns;
    for (int i = 0; i < equations->size; i++) {
        double sum = x[i];
        for (int at = starts[i]; at < equations->diagonal[i]; at++) sum -= values[at] * x[columns[at]];
        x[i] = sum;
    }
    for (int i = equations->size - 1; i >= 0; i--) {
        double sum = x[i];
        for (int at = equations->diagonal[i] + 1; at < starts[i + 1]; at++) sum -= values[at] * x[columns[at]];
        x[i] = sum * values[equations->diagonal[i]];
    }
}

/* One step of Newton's method on the next state in w. Returns the largest change. */
static double improve(const dm_equations *equations, const Work *work, double t)
{
    multiply(&equations->inputs, work->w, work->arguments);
    for (int at = 0, first = 0, first_second = 0; at < equations->couplings; at++) {
        const dm_nonlinearity *map = equations->nonlinearities[at];
        map->evaluate(map->data, work->arguments + first, t + equations->offsets_s[at], work->gradients + first,
                      work->seconds ? work->seconds + first_second : NULL, work->inner);
        first += map->size, first_second += map->second_count;
    }
    if (!equations->is_explicit) {
        multiply(&equations->by_seconds, work->seconds, work->factors);
        add_scaled(entries(&equations->factors), 1, equations->factors.values, work->factors);
        factorise(equations, work->factors, work->row);
    }
    for (int i = 0; i < equations->size; i++) {
        const int row = equations->equation_order[i];
        work->change[i] = row_times(&equations->linear, row, work->w) + equations->constant[row] +
                          row_times(&equations->outputs, row, work->gradients);
    }
    divide(equations, work->factors, work->change);
    double *after = work->w + equations->known;
    for (int i = 0; i < equations->size; i++) after[equations->unknown_order[i]] -= work->change[i];
    return equations->is_explicit ? 0 : largest(equations->size, work->change);
}

static int is_solved(const dm_equations *equations, const Work *work, double t)
{
    double *after = work->w + equations->known, last_change = INFINITY;
    if (equations->is_explicit) {
        clear(equations->size, after);
        improve(equations, work, t);
        return 1;
    }
    copy(equations->size, work->w, after);
    for (int iteration = 0; iteration < equations->iterations; iteration++) {
        const double change = improve(equations, work, t), size = largest(equations->size, after);
        if (!isfinite(size)) break;
        if (change <= equations->converged * size) return 1;
        if (last_change / 2 < change && change <= equations->round_off * size) return 1;
        last_change = change;
    }
    return 0;
}

int dm_prepare(const dm_equations *equations)
{
    double *row = malloc((size_t)equations->size * sizeof(double));
    if (!row) return DM_NO_MEMORY;
    copy(entries(&equations->factors), equations->factors.values, equations->constant_factors);
    factorise(equations, equations->constant_factors, row);
    free(row);
    return 0;
}

int dm_roll_out(const dm_equations *equations, int first, int count, const double *forces, double t, double *states)
{
    const int size = equations->size, width = equations->known - size;
    dm_arena sizing = {NULL, 0}, arena = {NULL, 0};
    work_in(equations, &sizing);
    if (!(arena.block = calloc(1, sizing.used))) return DM_NO_MEMORY;
    const Work work = work_in(equations, &arena);
    const double *after = work.w + equations->known;
    int done = 0;
    for (; done < count; done++, states += size, forces += width) {
        copy(size, states, work.w);
        copy(width, forces, work.w + size);
        if (!is_solved(equations, &work, t + (first + done) * equations->step_s)) break;
        if (!(dot(size, after, after) < INFINITY)) break;
        copy(size, after, states + size);
    }
    free(arena.block);
    return done;
}
