#include "dm_estimator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TAU 6.283185307179586
#define LEAST_VARIANCE 0.5 /* over the stated noise's */

static int least_of(const double *values, int count) {
    int best = 0;
    for (int at = 1; at < count; at++) best = values[at] < values[best] ? at : best;
    return best;
}

static int nearest_to(const dm_bank *bank, double logarithm) {
    int best = 0;
    for (int at = 1; at < bank->models; at++) {
        if (fabs(bank->logarithms[at] - logarithm) < fabs(bank->logarithms[best] - logarithm)) best = at;
    }
    return best;
}

typedef struct {
    double middle, cost, slope, curvature;
} parabola;

static parabola through(const dm_bank *bank, const double *costs, int place) {
    int at = place < 1 ? 1 : place > bank->models - 2 ? bank->models - 2 : place;
    double step = bank->logarithms[1] - bank->logarithms[0], below = costs[at - 1], above = costs[at + 1];
    return (parabola){bank->logarithms[at], costs[at], (above - below) / (2 * step),
                      (above - 2 * costs[at] + below) / (step * step)};
}

static double cost_at(const dm_bank *bank, const double *costs, double logarithm) {
    parabola near = through(bank, costs, nearest_to(bank, logarithm));
    double shift = logarithm - near.middle;
    return near.cost + shift * (near.slope + shift * near.curvature / 2);
}

/* Where the costs are least, between the points of the grid. */
static double minimum(const dm_bank *bank, const double *costs, double *least) {
    int best = least_of(costs, bank->models);
    *least = costs[best];
    if (best == 0 || best == bank->models - 1) return bank->logarithms[best];
    parabola near = through(bank, costs, best);
    double shift = near.curvature > 0 ? -near.slope / near.curvature : 0;
    *least += shift * near.slope / 2;
    return near.middle + shift;
}

static double freedom(const dm_estimator *self, int model) {
    return self->test->freedom[model] - self->test->window.sensors * self->lines;
}

static void take_samples(dm_estimator *self) {
    const dm_window *window = &self->test->window;
    int capacity = self->bank->capacity, length = window->length, first = (int)((self->count - length) % capacity);
    int straight = capacity - first < length ? capacity - first : length;
    self->has_force = false;
    for (int channel = 0; channel < window->sensors + window->actuators; channel++) {
        double *samples = self->fit.samples + channel * length, *ring = self->history + channel * capacity;
        memcpy(samples, ring + first, sizeof *ring * (size_t)straight);
        memcpy(samples + straight, ring, sizeof *ring * (size_t)(length - straight));
        for (int at = 1; channel >= window->sensors && at < length && !self->has_force; at++) {
            self->has_force = samples[at] != samples[0];
        }
    }
}

static dm_stage begin(dm_estimator *self) {
    const dm_thresholds *thresholds = &self->bank->thresholds;
    const dm_test *test = self->test;
    const dm_window *window = &test->window;
    double turns[DM_MOST_TONES];
    int tones = 0;
    for (int at = 0; at < self->tones; at++) {
        if (self->turns[at] >= test->highest_turn) continue;
        if (tones == DM_MOST_TONES) return DM_WATCHING;
        turns[tones++] = self->turns[at];
    }
    self->lines = 4 * tones;
    if (freedom(self, least_of(test->freedom, window->models)) < thresholds->least_freedom ||
        window->sensors * self->lines * self->lines > thresholds->most_lines) {
        return DM_WATCHING;
    }
    for (int at = 0; at < 2 * tones; at++) {
        dm_lines(window, &self->fit, 2 * at, turns[at / 2] + TAU / window->length * thresholds->about_a_tone[at % 2]);
    }
    take_samples(self);
    dm_transform(window, &self->fit, turns, tones);
    self->nearest = nearest_to(self->bank, self->logarithm);
    bool is_quiet = !test->is_short && self->has_force && self->short_variance < thresholds->quiet;
    int reach = is_quiet && !self->is_guess && !self->is_far ? thresholds->nearby : window->models;
    self->next_model = self->low = self->nearest > reach ? self->nearest - reach : 0;
    self->high = self->nearest + reach < window->models ? self->nearest + reach + 1 : window->models;
    if (!test->is_short) return DM_FITTING;
    dm_fit_model(window, &self->fit, self->nearest, self->lines);
    self->short_variance = self->fit.misfit / freedom(self, self->nearest);
    if (!(self->short_variance < thresholds->quiet)) return DM_FITTING;
    self->is_untouched &= !self->has_force;
    return DM_WATCHING;
}

static dm_stage watch(dm_estimator *self) {
    int next = 0;
    for (int at = 1; at < self->bank->tests; at++) next = self->due[at] < self->due[next] ? at : next;
    if (self->count < self->due[next]) return DM_WATCHING;
    self->test = &self->bank->test[next];
    self->due[next] = self->count + self->test->hop;
    return begin(self);
}

static dm_stage fit_some(dm_estimator *self) {
    const dm_window *window = &self->test->window;
    int free = window->actuators + window->sensors - 1 + window->sensors * self->lines;
    int count = self->bank->thresholds.values_a_tick / (self->test->values * (1 + free / 4));
    do {
        dm_fit_model(window, &self->fit, self->next_model, self->lines);
        self->misfits[self->next_model] = self->fit.misfit;
        self->forced[self->next_model] = self->fit.forced;
    } while (++self->next_model < self->high && --count > 0);
    return self->next_model < self->high ? DM_FITTING : DM_JUDGING;
}

static double power(const double *residual, int at) {
    return residual[2 * at] * residual[2 * at] + residual[2 * at + 1] * residual[2 * at + 1];
}

/* Whether the median of the last fit's powers is over a level, which needs no sorting. Their count may be even. */
static bool is_white(const dm_estimator *self) {
    int count = self->test->window.sensors * self->test->window.bins, over = 0;
    double level = self->fit.misfit / count * log(2) / self->bank->thresholds.white, above = INFINITY, below = 0;
    for (int at = 0; at < count; at++) {
        double value = power(self->fit.residual, at);
        over += value > level;
        above = value > level ? dm_min(above, value) : above;
        below = value > level ? below : dm_max(below, value);
    }
    return 2 * over == count ? above + below > 2 * level : 2 * over > count;
}

static double worst_turn(const dm_window *window, const double *residual) {
    int worst = 0;
    double most = -1;
    for (int bin = 0; bin < window->bins; bin++) {
        double sum = 0;
        for (int sensor = 0; sensor < window->sensors; sensor++) sum += power(residual, sensor * window->bins + bin);
        if (sum > most) {
            most = sum;
            worst = bin;
        }
    }
    return TAU / window->length * (worst + 1);
}

static dm_stage add_evidence(dm_estimator *self, double share) {
    const dm_bank *bank = self->bank;
    const dm_thresholds *thresholds = &bank->thresholds;
    double *evidence = self->evidence, present = cost_at(bank, evidence, self->logarithm), least;
    share *= self->test->trust * self->test->hop / self->test->window.length;
    for (int at = 0; at < bank->models; at++) {
        evidence[at] =
            share * (self->costs[at] - self->costs[self->best]) + dm_min(evidence[at] - present, thresholds->evidence);
    }
    double logarithm = minimum(bank, evidence, &least);
    double needed = thresholds->evidence / (fabs(logarithm - self->logarithm) > thresholds->small_move ? 1 : 2);
    if (cost_at(bank, evidence, self->logarithm) - least > needed) {
        self->logarithm = logarithm;
        self->is_guess = false;
        memset(evidence, 0, sizeof *evidence * (size_t)bank->models);
    }
    return DM_WATCHING;
}

static void set_costs(dm_estimator *self) {
    int models = self->bank->models;
    double variance = INFINITY, mean_freedom = 0;
    for (int at = 0; at < models; at++) mean_freedom += freedom(self, at) / models;
    for (int at = self->low; at < self->high; at++) variance = dm_min(variance, self->misfits[at] / freedom(self, at));
    self->variance = dm_max(variance, LEAST_VARIANCE);
    for (int at = 0; at < models; at++) {
        int tried = at < self->low ? self->low : at < self->high ? at : self->high - 1;
        self->costs[at] = self->misfits[tried] / self->variance * (mean_freedom / freedom(self, tried)) +
                          self->test->log_determinants[tried] + (tried != at) * self->bank->thresholds.evidence;
    }
    self->best = least_of(self->costs, models);
    if (!self->test->is_short) self->is_far = abs(self->best - self->nearest) >= self->bank->thresholds.nearby;
    self->gain = cost_at(self->bank, self->costs, self->logarithm) - self->costs[self->best];
}

static dm_stage judge(dm_estimator *self) {
    const dm_bank *bank = self->bank;
    const dm_thresholds *thresholds = &bank->thresholds;
    set_costs(self);
    double misfit = self->misfits[self->best], least;
    if (self->test->is_short) {
        self->short_variance = self->variance;
    } else if (self->variance > thresholds->stale * dm_max(self->short_variance, 1)) {
        return DM_WATCHING;
    }
    if (!self->has_force) {
        bool is_plain = misfit < thresholds->plain * cost_at(bank, self->misfits, 0) && self->gain > thresholds->evidence;
        if (self->is_untouched && is_plain) {
            self->logarithm = minimum(bank, self->costs, &least);
            self->is_guess = true;
        }
        return DM_WATCHING;
    }
    dm_fit_model(&self->test->window, &self->fit, self->best, self->lines);
    bool is_forced = misfit < thresholds->explained * self->forced[self->best];
    self->is_untouched = false;
    self->is_white = is_white(self);
    if (!is_forced && !self->is_white) {
        double present = cost_at(bank, self->costs, self->logarithm);
        if (self->is_guess && cost_at(bank, self->costs, 0) < present - thresholds->evidence) {
            self->logarithm = 0;
            self->is_guess = false;
        }
        return DM_WATCHING;
    }
    self->is_guess &= !(is_forced && self->best == self->nearest);
    if (self->test->is_short && self->gain < thresholds->plain_evidence) return DM_WATCHING;
    return self->gain > thresholds->evidence ? DM_DOUBTING : add_evidence(self, 1);
}

/* Only what no further tone could have caused counts. */
static dm_stage doubt(dm_estimator *self) {
    const dm_window *window = &self->test->window;
    const double *determinants = self->test->log_determinants, *about = self->bank->thresholds.about_a_bin;
    dm_fit_model(window, &self->fit, self->nearest, self->lines);
    double turn = worst_turn(window, self->fit.residual);
    int more = 0;
    for (; more < 6; more += 2) dm_lines(window, &self->fit, self->lines + more, turn + TAU / window->length * *about++);
    dm_fit_model(window, &self->fit, self->nearest, self->lines + more);
    double unexplained = (self->fit.misfit - self->misfits[self->best] * (self->is_white ? 1 : 2)) / self->variance;
    unexplained += window->sensors * more + determinants[self->nearest] - determinants[self->best];
    return add_evidence(self, dm_clip(unexplained / self->gain, 0, 1));
}

void dm_estimator_start(dm_estimator *self) {
    for (int at = 0; at < self->bank->tests; at++) self->due[at] = self->bank->test[at].window.length;
    self->is_untouched = self->is_far = true;
    self->short_variance = INFINITY;
}

void dm_estimate(dm_estimator *self, const double *readings, const double *forces) {
    const dm_bank *bank = self->bank;
    const dm_window *window = &bank->test[0].window;
    double *ring = self->history + self->count++ % bank->capacity;
    for (int at = 0; at < window->sensors; at++, ring += bank->capacity) *ring = readings[bank->sensors[at]];
    for (int at = 0; at < window->actuators; at++, ring += bank->capacity) *ring = forces[at];
    switch (self->stage) {
    case DM_WATCHING: self->stage = watch(self); break;
    case DM_FITTING: self->stage = fit_some(self); break;
    case DM_JUDGING: self->stage = judge(self); break;
    case DM_DOUBTING: self->stage = doubt(self); break;
    }
}
