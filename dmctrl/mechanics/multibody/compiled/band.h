/* Newton's linear system as one band, by elimination with row exchanges. A chain's time is then linear in its length.
 *
 * A row has room for its band and for what exchanges bring in. `ends` is where its entries stop. */
#include "null_space.h"

/* Indexed by the matrix's own columns. */
static inline double *band_row(const Step *step, int row)
{
    const int width = step->linkage->band.width;
    return step->band + row * 3 * width + width;
}

static inline void add_entry(const Step *step, int equation, int unknown, double value)
{
    const int row = step->linkage->band.places[equation], column = step->linkage->band.places[unknown];
    band_row(step, row)[column] += value;
    if (column >= step->ends[row]) step->ends[row] = column + 1;
}

static void add_friction_entries(const Step *step)
{
    const dm_sparse *rows = &step->linkage->friction.rows, *normals = &step->linkage->friction.normals;
    for (int slide = 0; slide < rows->rows; slide++)
        for (int at = rows->starts[slide]; at < rows->starts[slide + 1]; at++) {
            const double by_rate = step->linkage->step_s / 2 * step->slides[slide].by_rate * rows->values[at];
            for (int other = rows->starts[slide]; other < rows->starts[slide + 1]; other++)
                add_entry(step, rows->columns[at], rows->columns[other], by_rate * rows->values[other]);
            for (int other = normals->starts[slide]; other < normals->starts[slide + 1]; other++) {
                const double by_multiplier = step->slides[slide].by_load * step->multipliers[normals->columns[other]];
                add_entry(step, rows->columns[at], step->n + normals->columns[other], by_multiplier * rows->values[at]);
            }
        }
}

static void assemble_band(Step *step)
{
    const int n = step->n, size = n + step->m;
    const double half = step->linkage->step_s / 2;
    const dm_sparse *hessian = &step->hessian, *dampers = &step->linkage->dampers, *normals = &step->normals;
    find_hessian(step);
    clear(size * (3 * step->linkage->band.width + 1), step->band);
    memset(step->ends, 0, (size_t)size * sizeof(int));
    for (int i = 0; i < 2 * n; i++)
        for (int at = hessian->starts[i]; at < hessian->starts[i + 1]; at++) {
            const int j = hessian->columns[at];
            const double factor = (i < n ? -half : 1) * (j < n ? half : 1);
            add_entry(step, i < n ? i : i - n, j < n ? j : j - n, factor * hessian->values[at]);
        }
    for (int i = 0; i < n; i++)
        for (int at = dampers->starts[i]; at < dampers->starts[i + 1]; at++)
            add_entry(step, i, dampers->columns[at], half * dampers->values[at]);
    for (int k = 0; k < step->m; k++)
        for (int at = normals->starts[k]; at < normals->starts[k + 1]; at++) {
            add_entry(step, normals->columns[at], n + k, -normals->values[at]);
            add_entry(step, n + k, normals->columns[at], step->ahead.values[at]);
        }
    add_friction_entries(step);
}

/* After `look_ahead`. The diagonal ends as its reciprocal. Returns 0 if it is singular. */
static int factorise_band(Step *step)
{
    const int size = step->n + step->m, width = step->linkage->band.width;
    int *ends = step->ends;
    assemble_band(step);
    for (int k = 0; k < size; k++) {
        const int last = k + width < size ? k + width : size - 1;
        double *row = band_row(step, k), most = 0;
        int best = -1;
        for (int i = k; i <= last; i++)
            if (fabs(band_row(step, i)[k]) > most) most = fabs(band_row(step, i)[k]), best = i;
        if ((step->swaps[k] = best) < 0) return 0;
        if (best != k) {
            double *other = band_row(step, best);
            const int end = ends[best], furthest = end > ends[k] ? end : ends[k];
            for (int j = k; j < furthest; j++) {
                const double value = row[j];
                row[j] = other[j], other[j] = value;
            }
            ends[best] = ends[k], ends[k] = end;
        }
        row[k] = 1 / row[k];
        for (int i = k + 1; i <= last; i++) {
            double *later = band_row(step, i);
            if (later[k] == 0) continue;
            add_scaled(ends[k] - k - 1, -(later[k] *= row[k]), row + k + 1, later + k + 1);
            if (ends[k] > ends[i]) ends[i] = ends[k];
        }
    }
    return 1;
}

/* For `balance`, and for g or NULL. */
static void solve_band(const Step *step, const double *g, double *change, double *gains)
{
    const int n = step->n, size = n + step->m, width = step->linkage->band.width, *places = step->linkage->band.places;
    double *x = step->spare;
    for (int j = 0; j < n; j++) x[places[j]] = step->balance[j];
    for (int k = 0; k < step->m; k++) x[places[n + k]] = g ? g[k] / step->linkage->step_s : 0;
    for (int k = 0; k < size; k++) {
        const double value = x[step->swaps[k]];
        x[step->swaps[k]] = x[k], x[k] = value;
        for (int i = k + 1; i <= k + width && i < size; i++) x[i] -= band_row(step, i)[k] * value;
    }
    for (int k = size - 1; k >= 0; k--) {
        const double *row = band_row(step, k);
        x[k] = (x[k] - dot(step->ends[k] - k - 1, row + k + 1, x + k + 1)) * row[k];
    }
    for (int j = 0; j < n; j++) change[j] = x[places[j]];
    for (int k = 0; k < step->m; k++) gains[k] = -x[places[n + k]];
}
