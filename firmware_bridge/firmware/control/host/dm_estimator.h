/* The factor on the adapted parameters, by maximum likelihood. estimator.py has the method, and names each number. */
#ifndef DM_ESTIMATOR_H
#define DM_ESTIMATOR_H

#include "dm_likelihood.h"

#define DM_MOST_WINDOWS 2
#define DM_MOST_TONES 8

typedef struct {
    double least_freedom, explained, white, quiet, stale, plain, evidence, plain_evidence, small_move;
    double about_a_tone[2], about_a_bin[3];
    int values_a_tick, most_lines, nearby;
} dm_thresholds;

typedef struct {
    dm_window window;
    int hop, values;
    bool is_short;
    double trust, highest_turn;
    const double *freedom, *log_determinants; /* of each model */
} dm_test;

typedef struct {
    int models, tests, capacity; /* the last is the longest window */
    const double *logarithms;
    const int *sensors; /* the places of those that it uses */
    dm_test test[DM_MOST_WINDOWS];
    dm_thresholds thresholds;
} dm_bank;

typedef enum { DM_WATCHING, DM_FITTING, DM_JUDGING, DM_DOUBTING } dm_stage;

typedef struct {
    const dm_bank *bank;
    const double *turns; /* of the tones that are known now (rad a period) */
    int tones;
    double logarithm; /* of the factor: the estimate */

    double *history; /* channels x capacity, as a ring */
    double *evidence, *misfits, *forced, *costs; /* of each model */
    long long count, due[DM_MOST_WINDOWS];
    bool is_untouched, is_guess, is_far;
    double short_variance;

    /* The test that is under way. */
    dm_stage stage;
    const dm_test *test;
    dm_fit fit;
    int lines, nearest, best, next_model;
    int low, high; /* the first model that it tries, and one past the last */
    bool has_force, is_white;
    double variance, gain;
} dm_estimator;

/* Once its bank and its zeroed memory are set. */
void dm_estimator_start(dm_estimator *estimator);
/* Every sample in turn, with the forces of the period that it ended. Each call does a slice of the work. */
void dm_estimate(dm_estimator *estimator, const double *readings, const double *forces);

#endif
