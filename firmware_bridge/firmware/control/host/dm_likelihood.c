#include "dm_likelihood.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#define SINE_RIDGE 1e-3
#define OFF_THE_BIN (1 + 1e-9)

/* GCC and Clang vectorise a sum well only when it is spelled out so. These may lie at any address. */
typedef float floats __attribute__((vector_size(4 * DM_LANES), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(4 * DM_LANES), aligned(8), may_alias));

static void remove_sines(const dm_window *window, dm_fit *fit, const double *turns, int tones) {
    int length = window->length, channels = window->sensors + window->actuators, size = 2 * tones;
    double *sines = fit->samples + channels * length;
    for (int tone = 0; tone < tones; tone++) {
        double *re = sines + 2 * tone * length, *im = re + length, c = cos(turns[tone]), s = sin(turns[tone]);
        re[0] = 1;
        im[0] = 0;
        for (int at = 1; at < length; at++) {
            re[at] = c * re[at - 1] - s * im[at - 1];
            im[at] = s * re[at - 1] + c * im[at - 1];
        }
    }
    double *gram = fit->work, *system = gram + size * (size + 1), *amounts = system + size * (size + 1);
    for (int row = 0; row < size; row++) {
        for (int column = row; column < size; column++) {
            double product = dm_dot(sines + row * length, sines + column * length, length);
            gram[row * (size + 1) + column] = product + (row == column) * SINE_RIDGE;
        }
    }
    for (double *samples = fit->samples; samples < sines; samples += length) {
        for (int row = 0; row < size; row++) gram[row * (size + 1) + size] = -dm_dot(sines + row * length, samples, length);
        memcpy(system, gram, sizeof *gram * (size_t)(size * (size + 1)));
        if (dm_solve(system, size, amounts)) dm_add_rows(samples, length, sines, length, NULL, amounts, size);
    }
}

/* Goertzel's recursion for every bin at once. Two samples a step leave the two levels in their places. */
static void goertzel(const double *samples, int length, int bins, const double *restrict twice_cosine,
                     double *restrict newer, double *restrict older) {
    for (int bin = 0; bin < bins; bin++) {
        older[bin] = 0;
        newer[bin] = length % 2 ? samples[0] : 0;
    }
    for (int at = length % 2; at < length; at += 2) {
        double first = samples[at], second = samples[at + 1];
        for (int bin = 0; bin < bins; bin++) {
            older[bin] = first - older[bin] + twice_cosine[bin] * newer[bin];
            newer[bin] = second - newer[bin] + twice_cosine[bin] * older[bin];
        }
    }
}

void dm_transform(const dm_window *window, dm_fit *fit, const double *turns, int tones) {
    if (tones > 0) remove_sines(window, fit, turns, tones);
    int bins = window->bins;
    double *twice_cosine = fit->work, *newer = twice_cosine + bins, *older = newer + bins;
    for (int bin = 0; bin < bins; bin++) twice_cosine[bin] = 2 * window->z[2 * bin];
    for (int channel = 0; channel < window->sensors + window->actuators; channel++) {
        goertzel(fit->samples + channel * window->length, window->length, bins, twice_cosine, newer, older);
        float *transform = fit->transform + 2 * bins * channel;
        for (int bin = 0; bin < bins; bin++) {
            transform[2 * bin] = (float)(window->z[2 * bin] * newer[bin] - older[bin]);
            transform[2 * bin + 1] = (float)(window->z[2 * bin + 1] * newer[bin]);
        }
    }
}

void dm_lines(const dm_window *window, dm_fit *fit, int row, double turn) {
    int bins = window->bins;
    double complex *fractions = (double complex *)fit->work;
    const double complex *z = (const double complex *)window->z;
    double largest = 0, twice_cosine = 2 * cos(turn);
    for (int bin = 0; bin < bins; bin++) {
        double complex off = OFF_THE_BIN * z[bin];
        fractions[bin] = off / (off * off - twice_cosine * off + 1);
        largest = dm_max(largest, cabs(fractions[bin]));
    }
    float complex *lines = (float complex *)fit->lines + row * bins;
    for (int bin = 0; bin < bins; bin++) {
        lines[bin] = (float complex)(fractions[bin] / largest);
        lines[bins + bin] = (float complex)(OFF_THE_BIN * z[bin] * fractions[bin] / largest);
    }
}

/* Add `weights` times `factors` to a spectrum, for each sensor. */
static void add_product(const dm_window *window, float *restrict sum, const float *weights, const float *factors) {
    int values = 2 * window->bins;
    for (int sensor = 0; sensor < window->sensors; sensor++, sum += values, weights += values) {
        for (int at = 0; at < values; at += 2) {
            sum[at] += weights[at] * factors[at] - weights[at + 1] * factors[at + 1];
            sum[at + 1] += weights[at] * factors[at + 1] + weights[at + 1] * factors[at];
        }
    }
}

/* The first row is the readings less what the forces did. The others are what may be added to it: each actuator's
 * share, the forces' share of each sensor but the first, and each line on each sensor. */
static void fill_rows(const dm_window *window, dm_fit *fit, int model, int lines, int count) {
    int sensors = window->sensors, values = 2 * window->bins, spectrum = sensors * values, stride = window->stride;
    const float *weights = window->weights + (size_t)model * (size_t)((sensors + window->actuators) * spectrum);
    float *error = fit->rows, *shares = error + (1 + window->actuators) * stride, *row = shares + (sensors - 1) * stride;
    memset(error, 0, sizeof *error * (size_t)(count * stride));
    for (int sensor = 0; sensor < sensors; sensor++, weights += spectrum) {
        add_product(window, error, weights, fit->transform + sensor * values);
        for (int line = 0; line < lines; line++, row += stride) add_product(window, row, weights, fit->lines + line * values);
    }
    for (int actuator = 0; actuator < window->actuators; actuator++, weights += spectrum) {
        float *forced = error + (1 + actuator) * stride;
        add_product(window, forced, weights, fit->transform + (sensors + actuator) * values);
        for (int at = 0; at < spectrum; at++) error[at] -= forced[at];
        for (int sensor = 1; sensor < sensors; sensor++) {
            float *share = shares + (sensor - 1) * stride;
            for (int at = sensor * values; at < (sensor + 1) * values; at++) share[at] += forced[at];
        }
    }
}

#define TOTAL(v) (((v[0] + v[4]) + (v[1] + v[5])) + ((v[2] + v[6]) + (v[3] + v[7])))

/* Take the next DM_BLOCK rows of a basis out of two rows. The bases outgrow the caches, so it fetches as many that
 * are `coming` meanwhile. */
static void project_out(float *first, float *second, const float *basis, int stride, const float *coming) {
    int length = stride / DM_LANES;
    floats *x = (floats *)first, *y = (floats *)second, xa = {0}, xb = {0}, xc = {0}, xd = {0};
    floats ya = {0}, yb = {0}, yc = {0}, yd = {0};
    const floats *a = (const floats *)basis, *b = a + length, *c = b + length, *d = c + length;
    for (int at = 0; at < length; at++) {
        xa += a[at] * x[at], xb += b[at] * x[at], xc += c[at] * x[at], xd += d[at] * x[at];
        ya += a[at] * y[at], yb += b[at] * y[at], yc += c[at] * y[at], yd += d[at] * y[at];
    }
    float of_x[] = {TOTAL(xa), TOTAL(xb), TOTAL(xc), TOTAL(xd)}, of_y[] = {TOTAL(ya), TOTAL(yb), TOTAL(yc), TOTAL(yd)};
    for (int at = 0; at < length; at++) {
        __builtin_prefetch(coming + DM_BLOCK * DM_LANES * at);
        __builtin_prefetch(coming + DM_BLOCK * DM_LANES * at + DM_BLOCK * DM_LANES / 2);
        floats left_of_x = x[at] - of_x[0] * a[at] - of_x[1] * b[at] - of_x[2] * c[at] - of_x[3] * d[at];
        y[at] = y[at] - of_y[0] * a[at] - of_y[1] * b[at] - of_y[2] * c[at] - of_y[3] * d[at];
        x[at] = left_of_x;
    }
}

/* Of two rows of the window's stride. */
static double dot(const double *one, const double *other, int stride) {
    const doubles *x = (const doubles *)one, *y = (const doubles *)other;
    doubles even = {0}, odd = {0};
    for (int at = 0; at < 2 * stride / DM_LANES; at += 2) even += x[at] * y[at], odd += x[at + 1] * y[at + 1];
    even += odd;
    return (even[0] + even[1]) + (even[2] + even[3]);
}

static void widen(double *restrict wide, const float *row, int length) {
    for (int at = 0; at < length; at++) wide[at] = row[at];
}

void dm_fit_model(const dm_window *window, dm_fit *fit, int model, int lines) {
    int stride = window->stride, free = window->actuators + window->sensors - 1 + window->sensors * lines;
    double *left = fit->work, *sizes = left + free * stride, *amounts = sizes + free, *system = amounts + free;
    double *residual = fit->residual;
    fill_rows(window, fit, model, lines, 1 + free);
    for (int row = 0; row < free; row++) {
        widen(residual, fit->rows + (1 + row) * stride, stride);
        sizes[row] = sqrt(dot(residual, residual, stride)) + 1e-30;
    }
    const float *basis = window->bases + (size_t)model * (size_t)(window->rank * stride), *last = fit->rows + free * stride;
    const float *end = window->bases + (size_t)window->models * (size_t)(window->rank * stride);
    for (int first = 0; first < window->rank; first += DM_BLOCK, basis += DM_BLOCK * stride) {
        const float *coming = basis + DM_BLOCK * stride < end ? basis + DM_BLOCK * stride : basis;
        for (float *row = fit->rows; row <= last; row += 2 * stride) { /* an odd one out is its own pair */
            project_out(row, row < last ? row + stride : row, basis, stride, coming);
        }
    }
    widen(residual, fit->rows, stride);
    widen(left, fit->rows + stride, free * stride);

    /* Least squares for the amounts, each over its row's size before the projection. */
    fit->forced = 0;
    for (int row = 0; row < free; row++) {
        double *equation = system + row * (free + 1);
        for (int column = row; column < free; column++) {
            double product = dot(left + row * stride, left + column * stride, stride);
            if (column < window->actuators) fit->forced += row == column ? product : 2 * product;
            equation[column] = product / (sizes[row] * sizes[column]) + (row == column) * window->ridge;
        }
        equation[free] = -dot(left + row * stride, residual, stride) / sizes[row];
    }
    if (dm_solve(system, free, amounts)) {
        for (int row = 0; row < free; row++) amounts[row] /= sizes[row];
        dm_add_rows(residual, stride, left, stride, NULL, amounts, free);
    }
    fit->misfit = dot(residual, residual, stride);
}
