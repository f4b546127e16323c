/* The Lagrangian, the constraints and the losses of mechanism.py, at one instant. */
#include "algebra.h"
#include "linkage.h"

#define TURN 6.283185307179586

/* The entries of G, followed by those of the sines' gradients. */
static int form_entries(const dm_constraints *constraints)
{
    return constraints->values.evaluate ? entries(&constraints->normals) : constraints->slopes.rows;
}

/* x has room for t after it. */
static void lagrangian_gradient(const dm_linkage *linkage, double *x, double t, double *gradient)
{
    const dm_lagrangian *lagrangian = &linkage->lagrangian;
    x[2 * linkage->size] = t;
    if (lagrangian->gradient.evaluate) {
        lagrangian->gradient.evaluate(x, lagrangian->gradient.constants, gradient);
        return;
    }
    for (int i = 0; i < 2 * linkage->size; i++)
        gradient[i] = row_times(&lagrangian->hessian, i, x) + lagrangian->load[i];
}

/* `values` is where it may keep its entries. */
static dm_sparse lagrangian_hessian(const dm_linkage *linkage, double *x, double t, double *values)
{
    const dm_lagrangian *lagrangian = &linkage->lagrangian;
    if (!lagrangian->second.evaluate) return lagrangian->hessian;
    x[2 * linkage->size] = t;
    lagrangian->second.evaluate(x, lagrangian->second.constants, values);
    return with_values(lagrangian->hessian, values);
}

/* The value of the form that has the pattern of `row`, `shift` entries on. It also fills that form's gradient. */
static inline double form_at(const dm_constraints *constraints, int row, int shift, const double *z, double *gradients)
{
    const dm_sparse *pattern = &constraints->normals;
    double sum = 0;
    for (int at = pattern->starts[row]; at < pattern->starts[row + 1]; at++) {
        const double linear = pattern->values[at + shift];
        gradients[at + shift] = row_times(&constraints->slopes, at + shift, z) + linear;
        sum += (gradients[at + shift] + linear) * z[pattern->columns[at]];
    }
    return sum / 2 + constraints->constants[row + (shift ? constraints->angles : 0)];
}

/* `values` gets g, and after it the entries of G, which is returned. */
static dm_sparse constraints_at(const dm_linkage *linkage, const double *z, double *values)
{
    const dm_constraints *constraints = &linkage->constraints;
    const dm_sparse *pattern = &constraints->normals;
    const int plain = pattern->rows - constraints->angles, to_sine = form_entries(constraints) - entries(pattern);
    double *normals = values + pattern->rows;
    if (constraints->values.evaluate) {
        constraints->values.evaluate(z, constraints->values.constants, values);
        return with_values(*pattern, normals);
    }
    for (int row = 0; row < pattern->rows; row++) values[row] = form_at(constraints, row, 0, z, normals);
    const dm_sparse picks = with_values(*pattern, constraints->picks);
    for (int row = plain; row < pattern->rows; row++) {
        const double cosine = values[row], sine = form_at(constraints, row, to_sine, z, normals);
        const double inverse = 1 / (cosine * cosine + sine * sine);
        const double miss = row_times(&picks, row, z) - atan2(sine, cosine);
        values[row] = linkage->length * (miss - TURN * rint(miss / TURN));
        for (int at = pattern->starts[row]; at < pattern->starts[row + 1]; at++) {
            const double turning = (cosine * normals[at + to_sine] - sine * normals[at]) * inverse;
            normals[at] = linkage->length * (picks.values[at] - turning);
        }
    }
    return with_values(*pattern, normals);
}

/* How G changes along a direction, which follows z in `both`. `values` has room for twice the forms' entries. */
static dm_sparse normals_along(const dm_linkage *linkage, const double *both, double *values)
{
    const dm_constraints *constraints = &linkage->constraints;
    const dm_sparse *pattern = &constraints->normals;
    double *gradients = values + form_entries(constraints);
    const double *direction = both + linkage->size;
    const int to_sine = form_entries(constraints) - entries(pattern);
    if (constraints->bending.evaluate) {
        constraints->bending.evaluate(both, constraints->bending.constants, values);
        return with_values(*pattern, values);
    }
    multiply(&constraints->slopes, direction, values);
    const dm_sparse cosines = with_values(*pattern, gradients), sines = with_values(*pattern, gradients + to_sine);
    for (int row = pattern->rows - constraints->angles; row < pattern->rows; row++) {
        /* The angle's gradient is (c ds - s dc) / (c^2 + s^2). */
        const double c = form_at(constraints, row, 0, both, gradients);
        const double s = form_at(constraints, row, to_sine, both, gradients);
        const double c_along = row_times(&cosines, row, direction), s_along = row_times(&sines, row, direction);
        const double inverse = 1 / (c * c + s * s), growth = 2 * (c * c_along + s * s_along) * inverse;
        for (int at = pattern->starts[row]; at < pattern->starts[row + 1]; at++) {
            const double dc = cosines.values[at], ds = sines.values[at];
            const double change = c_along * ds - s_along * dc + c * values[at + to_sine] - s * values[at];
            values[at] = -linkage->length * inverse * (change - growth * (c * ds - s * dc));
        }
    }
    return with_values(*pattern, values);
}

typedef struct {
    double force, by_rate;
    double by_load; /* times a multiplier of its normal force: the derivative by that one */
} Slide;

static Slide slide_at(const dm_friction *friction, int slide, const double *rates, const double *multipliers)
{
    double square = friction->least_load * friction->least_load;
    for (int at = friction->normals.starts[slide]; at < friction->normals.starts[slide + 1]; at++)
        square += multipliers[friction->normals.columns[at]] * multipliers[friction->normals.columns[at]];
    const double load = sqrt(square), most = friction->force[slide] + friction->coefficient[slide] * load;
    const double share = tanh(row_times(&friction->rows, slide, rates) / friction->speed[slide]);
    const Slide state = {most * share, most * (1 - share * share) / friction->speed[slide],
                         share * friction->coefficient[slide] / load};
    return state;
}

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
            matrix[j * count + i] = normals->values[at] * linkage->scales[j] * linkage->scales[j];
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

/* Moves z to a pose nearby that keeps the constraints. The rest is as in `constraints_at` and `step_towards`. */
static dm_sparse project(const dm_linkage *linkage, double *z, double *values, double *matrix)
{
    dm_sparse normals = constraints_at(linkage, z, values);
    for (int iteration = 0; iteration < linkage->projections; iteration++) {
        const double miss = largest(normals.rows, values) / linkage->length;
        int is_off = miss > linkage->on_constraints;
        for (int j = 0; j < linkage->size && is_off; j++)
            is_off = miss * linkage->scales[j] * linkage->length > linkage->on_constraints * fabs(z[j]);
        if (!is_off) break;
        step_towards(linkage, &normals, (miss < 1 ? miss : 1) / 10, values, matrix, z);
        normals = constraints_at(linkage, z, values);
    }
    return normals;
}
