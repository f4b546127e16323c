/* Gaussian elimination of a wide matrix, whose pivots split the coordinates into dependent and free ones.
 * A linkage's G is sparse, so the factors keep only what is not zero. */
#include "algebra.h"

typedef struct {
    int *starts, *columns;
    double *values;
} Rows;

typedef struct {
    int rows, width;
    Rows lower, upper; /* the columns of L below its diagonal, and the rows of U without their pivots */
    int *pivots;       /* the column of each row's, and then the free columns */
    double *reciprocals;
} Elimination;

static Rows rows_in(dm_arena *arena, int rows, int width)
{
    Rows part;
    part.starts = take_ints(arena, rows + 1);
    part.columns = take_ints(arena, rows * width + 1);
    part.values = take(arena, rows * width + 1);
    return part;
}

static Elimination elimination_in(dm_arena *arena, int rows, int width)
{
    Elimination factors;
    factors.rows = rows, factors.width = width;
    factors.lower = rows_in(arena, rows, rows);
    factors.upper = rows_in(arena, rows, width);
    factors.pivots = take_ints(arena, 2 * width);
    factors.reciprocals = take(arena, rows);
    return factors;
}

/* It overwrites the matrix. A pivot is the largest of its row in `scales`. Returns 0 if the rows are dependent. */
static int eliminate(Elimination *factors, int rows, double *matrix, const double *scales)
{
    const int width = factors->width;
    const Rows lower = factors->lower, upper = factors->upper;
    int *is_pivot = factors->pivots + width, below = 0, beside = 0;
    if (rows > width) return 0;
    factors->rows = rows;
    memset(is_pivot, 0, (size_t)width * sizeof(int));
    for (int k = 0; k < rows; k++) {
        const double *row = matrix + k * width;
        const int first = upper.starts[k] = beside;
        for (int j = 0; j < width; j++) { /* without a branch */
            upper.columns[beside] = j;
            beside += row[j] != 0;
        }
        int best = -1;
        double most = 0;
        for (int at = first; at < beside; at++) {
            const int j = upper.columns[at];
            const double size = fabs(upper.values[at] = row[j]) * (scales ? scales[j] : 1);
            if (size > most) most = size, best = at;
        }
        if (best < 0) return 0;
        const int pivot = factors->pivots[k] = upper.columns[best];
        const double reciprocal = factors->reciprocals[k] = 1 / upper.values[best];
        is_pivot[pivot] = 1;
        beside--;
        upper.columns[best] = upper.columns[beside], upper.values[best] = upper.values[beside];
        lower.starts[k] = below;
        for (int i = k + 1; i < rows; i++) {
            double *later = matrix + i * width;
            if (later[pivot] == 0) continue;
            const double factor = later[pivot] * reciprocal;
            later[pivot] = 0;
            for (int at = first; at < beside; at++) later[upper.columns[at]] -= factor * upper.values[at];
            lower.columns[below] = i, lower.values[below++] = factor;
        }
    }
    upper.starts[rows] = beside, lower.starts[rows] = below;
    for (int j = 0, place = rows; j < width; j++)
        if (!is_pivot[j]) factors->pivots[place++] = j;
    return 1;
}

static inline dm_sparse as_sparse(const Elimination *factors, Rows part)
{
    const dm_sparse matrix = {factors->rows, part.starts, part.columns, part.values};
    return matrix;
}

/* The dependent entries of x, from its free ones. `right` may be NULL for zero. */
static void substitute(const Elimination *factors, const double *right, double *x)
{
    const dm_sparse upper = as_sparse(factors, factors->upper);
    for (int k = factors->rows - 1; k >= 0; k--)
        x[factors->pivots[k]] = ((right ? right[k] : 0) - row_times(&upper, k, x)) * factors->reciprocals[k];
}

/* matrix x = right, with zero in the free entries. It overwrites `right`. */
static void solve(const Elimination *factors, double *right, double *x)
{
    const dm_sparse lower = as_sparse(factors, factors->lower);
    for (int k = 0; k < factors->rows; k++) add_row(&lower, k, -right[k], right);
    for (int j = factors->rows; j < factors->width; j++) x[factors->pivots[j]] = 0;
    substitute(factors, right, x);
}

/* matrix' y = right, which must have a solution. It overwrites `right`. */
static void solve_transposed(const Elimination *factors, double *right, double *y)
{
    const dm_sparse lower = as_sparse(factors, factors->lower), upper = as_sparse(factors, factors->upper);
    for (int k = 0; k < factors->rows; k++) {
        y[k] = right[factors->pivots[k]] * factors->reciprocals[k];
        add_row(&upper, k, -y[k], right);
    }
    for (int k = factors->rows - 1; k >= 0; k--) y[k] -= row_times(&lower, k, y);
}

/* A row for each free coordinate. */
static void null_space(const Elimination *factors, double *basis)
{
    clear((factors->width - factors->rows) * factors->width, basis);
    for (int j = factors->rows; j < factors->width; j++, basis += factors->width) {
        basis[factors->pivots[j]] = 1;
        substitute(factors, NULL, basis);
    }
}
