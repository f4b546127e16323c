/* The steps of equations.py, a density at its sites, and condensing. cffi reads this file too. */
#include "structs.h"

/* R(w, t) = linear w + constant + outputs (the nonlinearities of inputs w), with w = (state, force, next state).
 * Its Jacobian by the next state is factorised with pivots that were chosen once, so the factors have one pattern. */
typedef struct {
    int size, known, is_explicit;
    double step_s;
    dm_sparse linear, inputs, outputs;
    const double *constant;
    int couplings;
    const void *const *nonlinearities; /* each a dm_nonlinearity */
    const double *offsets_s;
    dm_sparse factors;    /* the pattern of L + U, with the values of the linear part */
    dm_sparse by_seconds; /* what the second derivatives add to those values */
    const int *diagonal;  /* its place in each row */
    const int *equation_order, *unknown_order;
    double *constant_factors; /* of an explicit step */
    int iterations;
    double converged, round_off;
} dm_equations;

/* Fills `constant_factors`. */
int dm_prepare(const dm_equations *equations);

/* From the first row of `states`, which stands at t + first step_s. Returns how many steps gave a finite state. */
int dm_roll_out(const dm_equations *equations, int first, int count, const double *forces, double t, double *states);

/* The formulas' variables are the arguments at one site, the time, and then that site's own constants. */
typedef struct {
    int sites, arguments, pairs, constants;
    const double *weights, *site_constants;
    dm_formula gradient, second;
} dm_site_density;

void dm_at_sites(const void *density, const double *arguments, double t, double *values, double *seconds, void *work);

/* A nonlinearity at each of `count` instants. `seconds` may be NULL. */
int dm_evaluate_rows(const void *nonlinearity, int count, const double *arguments, const double *times, double *values,
                     double *seconds);

/* A Condenser of condensing.py. */
typedef struct {
    int size, width, hold, limits;
    dm_sparse weight;
    const double *rows;
} dm_condenser;

int dm_condense(const dm_condenser *condenser, int steps, int rank, const double *left, const double *right,
                const double *defects, const double *errors, const double *terminal, double *responses,
                double *gradient, double *limited);
