/* A pose nearby that keeps the constraints. */
#include "mechanism.h"

/* z less a step of Levenberg's method towards g = 0, in metres. `matrix` has room for G' and for G G'. */
static void step_towards(const dm_linkage *linkage, const dm_sparse *normals, double slack, double *g, double *matrix,
                         double *z)
{
    const int count = normals->rows;
    double *gram = matrix + linkage->size * count;
    clear((linkage->size + count) * count, matrix);
    for (int i = 0; i < count; i++) { /* its lower triangle */
        for (int at = normals->starts[i]; at < normals->starts[i + 1]; at++) {
            const int j = normals->columns[at];
            matrix[j * count + i] = normals->values[at] * linkage->pliancy[j] * linkage->pliancy[j];
            add_scaled(i + 1, normals->values[at], matrix + j * count, gram + i * count);
        }
        gram[i * count + i] += (1e-14 + slack) * (gram[i * count + i] + 1e-12);
    }
    for (int k = count - 1; k >= 0; k--) {
        const double *row = gram + k * count, reciprocal = gram[k * count + k] = 1 / row[k];
        for (int i = 0; i < k; i++) {
            if (row[i] == 0) continue;
            add_scaled(i + 1, -row[i] * reciprocal, row, gram + i * count);
            g[i] -= row[i] * reciprocal * g[k];
        }
    }
    for (int k = 0; k < count; k++) {
        g[k] = (g[k] - dot(k, gram + k * count, g)) * gram[k * count + k];
        for (int at = normals->starts[k]; at < normals->starts[k + 1]; at++)
            z[normals->columns[at]] -= matrix[normals->columns[at] * count + k] * g[k];
    }
}

/* Moves z to a pose nearby that keeps the constraints. The rest is as in `shifted_at` and `step_towards`. */
static dm_sparse project(const dm_linkage *linkage, double *z, const double *shifts, double *values, double *matrix)
{
    dm_sparse normals = shifted_at(linkage, z, shifts, values);
    for (int iteration = 0; iteration < linkage->projections; iteration++) {
        const double miss = largest(normals.rows, values) / linkage->length;
        int is_off = miss > linkage->on_constraints;
        for (int j = 0; j < linkage->size && is_off; j++)
            is_off = miss * linkage->scales[j] * linkage->length > linkage->on_constraints * fabs(z[j]);
        if (!is_off) break;
        step_towards(linkage, &normals, (miss < 1 ? miss : 1) * linkage->slack, values, matrix, z);
        normals = shifted_at(linkage, z, shifts, values);
    }
    return normals;
}
