/* A horizon's cost as a function of its moves, worked out in the few rows of the steps' factors.
 *
 * With s[k] = right[k] (dx, df), the change after step k is left[k]' s[k] + defects[k]. A pass forward gives each s by
 * (1, the moves), and a pass back gives the cost's gradient by each s likewise. */
#include "algebra.h"
#include "kernels.h"

typedef struct {
    int steps, rank, size, width, hold;
    const double *left, *right, *defects;
} Horizon;

/* How many columns the responses of that step have, since no later move reaches it. */
static int columns_at(const Horizon *horizon, int step) { return 1 + (step / horizon->hold + 1) * horizon->width; }

/* matrix[i][j] = rows[i] . left[j], for rows that lie `stride` apart. */
static void on_left(const Horizon *horizon, int count, const double *rows, int stride, const double *left,
                    double *matrix)
{
    for (int i = 0; i < count; i++)
        for (int j = 0; j < horizon->rank; j++)
            *matrix++ = dot(horizon->size, rows + i * stride, left + j * horizon->size);
}

/* sum += matrix responses, in the first `used` columns. `down` and `across` are the matrix's strides. */
static void add_product(const Horizon *horizon, int count, const double *matrix, int down, int across, int used,
                        const double *responses, double *sum)
{
    const int columns = columns_at(horizon, horizon->steps - 1);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < horizon->rank; j++)
            if (matrix[i * down + j * across] != 0)
                add_scaled(used, matrix[i * down + j * across], responses + j * columns, sum + i * columns);
}

/* `cores` gets each step's matrix from the s before to its own. */
static void respond(const Horizon *horizon, double *cores, double *responses)
{
    const int rank = horizon->rank, size = horizon->size, width = horizon->width, known = size + width;
    const int columns = columns_at(horizon, horizon->steps - 1);
    for (int step = 0; step < horizon->steps; step++, responses += rank * columns, cores += rank * rank) {
        const double *right = horizon->right + step * rank * known;
        const int used = columns_at(horizon, step);
        clear(rank * columns, responses);
        for (int i = 0; i < rank; i++) copy(width, right + i * known + size, responses + i * columns + used - width);
        if (!step) continue;
        for (int i = 0; i < rank; i++)
            responses[i * columns] = dot(size, right + i * known, horizon->defects + (step - 1) * size);
        on_left(horizon, rank, right, known, horizon->left + (step - 1) * rank * size, cores);
        add_product(horizon, rank, cores, rank, 1, used, responses - rank * columns, responses);
    }
}

/* Each row of `left` times the weight, which is `terminal` unless that is NULL. */
static void weigh(const dm_condenser *condenser, int rank, const double *left, const double *terminal, double *weighted)
{
    const int size = condenser->size;
    for (int i = 0; i < rank; i++, left += size, weighted += size) {
        if (terminal)
            for (int j = 0; j < size; j++) weighted[j] = dot(size, terminal + j * size, left);
        else
            multiply(&condenser->weight, left, weighted);
    }
}

int dm_condense(const dm_condenser *condenser, int steps, int rank, const double *left, const double *right,
                const double *defects, const double *errors, const double *terminal, double *responses,
                double *gradient, double *limited)
{
    const int size = condenser->size, width = condenser->width, hold = condenser->hold, limits = condenser->limits;
    const Horizon horizon = {steps, rank, size, width, hold, left, right, defects};
    const int columns = columns_at(&horizon, steps - 1), block = rank * columns;
    double *cores = malloc((size_t)(steps * rank + size + 2 * columns + rank + limits) * (size_t)rank * sizeof(double));
    if (!cores) return DM_NO_MEMORY;
    double *weighted = cores + steps * rank * rank, *both = weighted + rank * size, *small = both + 2 * block;
    respond(&horizon, cores, responses);
    clear((columns - 1) * columns, gradient);
    clear(steps / hold * limits * columns, limited);
    for (int step = steps - 1; step >= 0; step--) {
        const double *outer = left + step * rank * size, *own = responses + step * block;
        const int used = columns_at(&horizon, step), period = step / hold, is_last = step == steps - 1;
        double *pulls = both + step % 2 * block, *later = both + (step + 1) % 2 * block;
        clear(block, pulls);
        if (!is_last) add_product(&horizon, rank, cores + (step + 1) * rank * rank, 1, rank, used, later, pulls);
        if (step % hold == hold - 1) {
            weigh(condenser, rank, outer, is_last ? terminal : NULL, weighted);
            for (int i = 0; i < rank; i++) pulls[i * columns] += dot(size, weighted + i * size, errors + period * size);
            on_left(&horizon, rank, weighted, size, outer, small);
            add_product(&horizon, rank, small, rank, 1, used, own, pulls);
            on_left(&horizon, limits, condenser->rows, size, outer, small);
            add_product(&horizon, limits, small, rank, 1, used, own, limited + period * limits * columns);
        }
        const double *by_force = right + step * rank * (size + width) + size;
        add_product(&horizon, width, by_force, 1, size + width, used, pulls, gradient + period * width * columns);
    }
    for (int i = 0; i < columns - 1; i++) /* the Hessian's upper triangle */
        for (int j = 0; j < i; j++) gradient[j * columns + 1 + i] = gradient[i * columns + 1 + j];
    free(cores);
    return 0;
}
