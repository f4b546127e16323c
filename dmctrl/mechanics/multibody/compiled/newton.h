/* One constrained step, by Newton's method in the null space of the constraints.
 *
 * With A the balance's Jacobian by v', and P' that by the multipliers, an iteration solves
 *     A dv + P' dm = balance,   G(next level) dv = g / h.
 * The motions N with P N = 0 take the multipliers out, and dv is any solution of the second equation plus motions T
 * with G T = 0. That leaves N' A T, which has a row for each degree of freedom. */
#include "elimination.h"
#include "projection.h"

#define UNMOVED 1e-2 /* of Newton's tolerance */

typedef struct {
    const dm_linkage *linkage;
    int n, m;     /* coordinates and constraints */
    int kept;     /* independent constraints */
    int is_mixed; /* those are the rows of `mixing` times all */
    int is_exact; /* the factors are those at the solution, to round-off */
    double t;     /* when the state before the step stands */
    double *level, *before, *velocity, *multipliers; /* z0, v, v' */
    double *arriving, *mixing;
    double *at_level, *at_next; /* g and the entries of G */
    dm_sparse normals, ahead;   /* G at z0, and at the next level */
    dm_sparse hessian;          /* the Lagrangian's, at the next state */
    Slide *slides;
    Elimination pushing, keeping, reduced; /* of P, of G ahead, and of N' A T */
    double *free, *tangents, *inertia;     /* the rows N', T' and N' A */
    /* Working memory. */
    double *x, *gradient, *rates, *balance, *change, *spare, *small, *matrix, *hessian_values, *forms, *bent;
} Step;

static Step step_in(const dm_linkage *linkage, dm_arena *arena)
{
    const int n = linkage->size, m = linkage->constraints.normals.rows, forms = form_entries(&linkage->constraints);
    Step step = {.linkage = linkage, .n = n, .m = m};
    double **vectors[] = {&step.level, &step.before, &step.velocity, &step.arriving,
                          &step.rates, &step.balance, &step.change};
    for (size_t at = 0; at < sizeof vectors / sizeof *vectors; at++) *vectors[at] = take(arena, n);
    step.multipliers = take(arena, m);
    step.mixing = take(arena, m * m);
    step.at_level = take(arena, m + forms);
    step.at_next = take(arena, m + forms);
    step.slides = take_bytes(arena, (size_t)linkage->friction.rows.rows * sizeof(Slide));
    step.pushing = elimination_in(arena, m, n);
    step.keeping = elimination_in(arena, m, n);
    step.reduced = elimination_in(arena, n, n);
    step.free = take(arena, n * n);
    step.tangents = take(arena, n * n);
    step.inertia = take(arena, n * n);
    step.x = take(arena, 2 * n + 1);
    step.gradient = take(arena, 2 * n);
    step.spare = take(arena, n + m);
    step.small = take(arena, n + m);
    step.matrix = take(arena, (n + m) * (n + m));
    step.hessian_values = take(arena, entries(&linkage->lagrangian.hessian));
    step.forms = take(arena, forms + 2 * m);
    step.bent = take(arena, forms);
    return step;
}

static void spread_out(const Step *step, const dm_sparse *normals, double *matrix)
{
    clear(step->m * step->n, matrix);
    for (int row = 0; row < step->m; row++)
        for (int at = normals->starts[row]; at < normals->starts[row + 1]; at++)
            matrix[row * step->n + normals->columns[at]] = normals->values[at];
}

/* `mixing` becomes an orthonormal basis of the range of G, by Gram-Schmidt on its longest columns. */
static void find_independent(Step *step, int most, double least_share)
{
    const int n = step->n, m = step->m;
    const dm_sparse *normals = &step->normals;
    double *columns = step->matrix, first = 0;
    clear(n * m, columns);
    for (int row = 0; row < m; row++)
        for (int at = normals->starts[row]; at < normals->starts[row + 1]; at++)
            columns[normals->columns[at] * m + row] = normals->values[at] * step->linkage->scales[normals->columns[at]];
    step->is_mixed = 1;
    for (step->kept = 0; step->kept < most && step->kept < n; step->kept++) {
        double *unit = step->mixing + step->kept * m, longest = 0;
        for (int j = 0; j < n; j++) {
            const double square = dot(m, columns + j * m, columns + j * m);
            if (square > longest) longest = square, copy(m, columns + j * m, unit);
        }
        if (!step->kept) first = longest;
        if (!(longest > least_share * least_share * first)) break;
        for (const double *earlier = step->mixing; earlier < unit; earlier += m) /* once more, against round-off */
            add_scaled(m, -dot(m, earlier, unit), earlier, unit);
        const double reciprocal = 1 / sqrt(dot(m, unit, unit));
        for (int i = 0; i < m; i++) unit[i] *= reciprocal;
        for (int j = 0; j < n; j++) add_scaled(m, -dot(m, unit, columns + j * m), unit, columns + j * m);
    }
}

/* Of the independent combinations of the rows in `matrix`. It also gives their null space. */
static int factorise_rows(Step *step, Elimination *factors, double *basis)
{
    const int n = step->n, m = step->m;
    double *rows = step->matrix;
    if (step->is_mixed) {
        rows += m * n;
        clear(step->kept * n, rows);
        for (int k = 0; k < step->kept; k++)
            for (int i = 0; i < m; i++) add_scaled(n, step->mixing[k * m + i], step->matrix + i * n, rows + k * n);
    }
    if (!eliminate(factors, step->kept, rows, step->linkage->scales)) return 0;
    null_space(factors, basis);
    return 1;
}

/* `pushing` holds -P, which is G at z0 unless friction grows with a normal force. */
static int factorise_pushing(Step *step)
{
    const dm_friction *friction = &step->linkage->friction;
    spread_out(step, &step->normals, step->matrix);
    for (int slide = 0; slide < friction->rows.rows; slide++)
        for (int at = friction->normals.starts[slide]; at < friction->normals.starts[slide + 1]; at++) {
            const int row = friction->normals.columns[at];
            const double by_multiplier = step->slides[slide].by_load * step->multipliers[row];
            add_row(&friction->rows, slide, -by_multiplier, step->matrix + row * step->n);
        }
    return factorise_rows(step, &step->pushing, step->free);
}

/* x = (level + way h/2 velocity, velocity). */
static double *state_beside(const Step *step, double way, const double *velocity)
{
    for (int j = 0; j < step->n; j++)
        step->x[j] = step->level[j] + way * step->linkage->step_s / 2 * velocity[j], step->x[step->n + j] = velocity[j];
    return step->x;
}

/* `gradient` becomes the derivative by x of motion' (dL/dv + way h/2 dL/dz). */
static const double *momentum_along(const Step *step, const dm_sparse *hessian, double way, const double *motion)
{
    for (int j = 0; j < step->n; j++)
        step->x[j] = way * step->linkage->step_s / 2 * motion[j], step->x[step->n + j] = motion[j];
    multiply(hessian, step->x, step->gradient);
    return step->gradient;
}

/* Adds h/2 times the drag's derivative by the rates, which is symmetric, along `motion`. */
static void add_drag_along(const Step *step, const double *motion, double *sum)
{
    const dm_linkage *linkage = step->linkage;
    const dm_sparse *rows = &linkage->friction.rows;
    if (entries(&linkage->dampers)) add_transposed(&linkage->dampers, linkage->step_s / 2, motion, sum);
    for (int slide = 0; slide < rows->rows; slide++)
        add_row(rows, slide, linkage->step_s / 2 * step->slides[slide].by_rate * row_times(rows, slide, motion), sum);
}

/* What the present v' and multipliers give: the mean rates, the friction, and g and G at the next level. */
static void look_ahead(Step *step)
{
    const dm_linkage *linkage = step->linkage;
    for (int j = 0; j < step->n; j++) {
        step->rates[j] = (step->before[j] + step->velocity[j]) / 2;
        step->x[j] = step->level[j] + linkage->step_s * step->velocity[j];
    }
    step->ahead = constraints_at(linkage, step->x, step->at_next);
    for (int slide = 0; slide < linkage->friction.rows.rows; slide++)
        step->slides[slide] = slide_at(&linkage->friction, slide, step->rates, step->multipliers);
}

static void find_balance(const Step *step)
{
    const dm_linkage *linkage = step->linkage;
    const double h = linkage->step_s;
    lagrangian_gradient(linkage, state_beside(step, 1, step->velocity), step->t + h, step->gradient);
    for (int j = 0; j < step->n; j++)
        step->balance[j] = step->gradient[step->n + j] - h / 2 * step->gradient[j] - step->arriving[j];
    add_transposed(&step->normals, -h, step->multipliers, step->balance);
    if (entries(&linkage->dampers)) add_transposed(&linkage->dampers, h, step->rates, step->balance);
    for (int slide = 0; slide < linkage->friction.rows.rows; slide++)
        add_row(&linkage->friction.rows, slide, h * step->slides[slide].force, step->balance);
}

/* After `look_ahead`. `is_first` says that nothing of this step is factorised yet. Returns 0 if it is singular. */
static int factorise(Step *step, int is_first)
{
    const dm_linkage *linkage = step->linkage;
    const int n = step->n, freedom = n - step->kept, has_friction = linkage->friction.rows.rows;
    if ((is_first || has_friction) && !factorise_pushing(step)) return 0;
    spread_out(step, &step->ahead, step->matrix);
    if (!factorise_rows(step, &step->keeping, step->tangents)) return 0;
    if (is_first || has_friction || linkage->lagrangian.second.evaluate) {
        double *next = state_beside(step, 1, step->velocity);
        step->hessian = lagrangian_hessian(linkage, next, step->t + linkage->step_s, step->hessian_values);
        for (int i = 0; i < freedom; i++) {
            const double *by_x = momentum_along(step, &step->hessian, -1, step->free + i * n);
            for (int j = 0; j < n; j++) step->inertia[i * n + j] = linkage->step_s / 2 * by_x[j] + by_x[n + j];
            add_drag_along(step, step->free + i * n, step->inertia + i * n);
        }
    }
    for (int i = 0; i < freedom; i++)
        for (int k = 0; k < freedom; k++)
            step->matrix[i * freedom + k] = dot(n, step->inertia + i * n, step->tangents + k * n);
    step->reduced.width = freedom;
    return eliminate(&step->reduced, freedom, step->matrix, NULL);
}

/* Adds T (N' A T)^-1 `small` to a change of v'. */
static void add_tangential(const Step *step, double *change)
{
    solve(&step->reduced, step->small, step->spare);
    for (int k = 0; k < step->n - step->kept; k++)
        add_scaled(step->n, step->spare[k], step->tangents + k * step->n, change);
}

/* Newton's: `change` gets what v' is to lose, and `small` what the independent multipliers times h are to gain. */
static void find_changes(const Step *step)
{
    const int n = step->n, m = step->m;
    const double h = step->linkage->step_s;
    for (int k = 0; k < step->kept; k++)
        step->small[k] = (step->is_mixed ? dot(m, step->mixing + k * m, step->at_next) : step->at_next[k]) / h;
    solve(&step->keeping, step->small, step->change);
    for (int i = 0; i < n - step->kept; i++)
        step->small[i] = dot(n, step->free + i * n, step->balance) - dot(n, step->inertia + i * n, step->change);
    add_tangential(step, step->change);
    const double *by_x = momentum_along(step, &step->hessian, 1, step->change);
    for (int j = 0; j < n; j++) step->spare[j] = -step->change[j], step->balance[j] -= by_x[n + j] - h / 2 * by_x[j];
    add_drag_along(step, step->spare, step->balance);
    solve_transposed(&step->pushing, step->balance, step->small);
}

/* The share of the change to take. From one flat side of tanh it would leap to the other, and back. */
static double until_a_slide_stops(const Step *step)
{
    const dm_friction *friction = &step->linkage->friction;
    double share = 1;
    for (int slide = 0; slide < friction->rows.rows; slide++) {
        const double now = row_times(&friction->rows, slide, step->rates);
        const double less = row_times(&friction->rows, slide, step->change) / 2;
        if (fabs(now) > friction->speed[slide] && now * (now - less) < 0 && now / less < share) share = now / less;
    }
    return share;
}

/* It gives up at once on a `guess` that is not near, which could lead to another solution than v does. */
static int converges_from(Step *step, const double *guess)
{
    const dm_linkage *linkage = step->linkage;
    const int n = step->n, m = step->m;
    int is_factorised = 0;
    copy(n, guess ? guess : step->before, step->velocity);
    clear(m, step->multipliers);
    for (int done = 0; done < linkage->iterations; done++) {
        look_ahead(step);
        find_balance(step);
        if (!is_factorised && !factorise(step, !done)) return 0;
        find_changes(step);
        for (int j = 0; j < n; j++) step->spare[j] = step->change[j] / linkage->scales[j];
        const double distance = largest(n, step->spare) * linkage->step_s / (linkage->converged * linkage->length);
        if (!isfinite(distance) || (guess && distance > linkage->nearly_linear)) return 0;
        const double share = distance > 1 ? until_a_slide_stops(step) : 1;
        step->is_exact = !is_factorised && distance < UNMOVED && !step->is_mixed;
        is_factorised = !is_factorised && distance < linkage->nearly_linear && share == 1;
        add_scaled(n, -share, step->change, step->velocity);
        if (step->is_mixed) {
            for (int k = 0; k < step->kept; k++)
                add_scaled(m, share * step->small[k] / linkage->step_s, step->mixing + k * m, step->multipliers);
        } else {
            add_scaled(m, share / linkage->step_s, step->small, step->multipliers);
        }
        if (distance <= 1) return 1;
    }
    return 0;
}

static int converges(Step *step, const double *guess)
{
    return (guess && converges_from(step, guess)) || converges_from(step, NULL);
}

/* `arguments` is (z, v, the forces), and `guess` is near v' or NULL. With no solution it returns 0, and v' is NaN. */
static int take_step(Step *step, const double *arguments, double t, const double *guess)
{
    const dm_linkage *linkage = step->linkage;
    const int n = step->n;
    const double h = linkage->step_s;
    step->t = t;
    for (int j = 0; j < n; j++) step->level[j] = arguments[j] + h / 2 * (step->before[j] = arguments[n + j]);
    step->normals = project(linkage, step->level, step->at_level, step->matrix);
    lagrangian_gradient(linkage, state_beside(step, -1, step->before), t, step->gradient);
    for (int j = 0; j < n; j++) step->arriving[j] = step->gradient[n + j] + h / 2 * step->gradient[j];
    add_transposed(&linkage->actuators, h, arguments + 2 * n, step->arriving);

    step->is_mixed = 0, step->kept = step->m;
    if (!linkage->is_redundant && converges(step, guess)) return 1;
    find_independent(step, step->m, linkage->redundant);
    if (!converges(step, guess)) {
        fill(n, NAN, step->velocity);
        return 0;
    }
    /* Leaving a singular position, constraints return that had no normal there. */
    for (int j = 0; j < n; j++) step->x[j] = step->change[j] = step->level[j] + h * step->velocity[j];
    project(linkage, step->x, step->at_next, step->matrix);
    for (int j = 0; j < n; j++) step->velocity[j] += (step->x[j] - step->change[j]) / h;
    return 1;
}
