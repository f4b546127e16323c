/* A whole tick on the host: from a sample to the finished command. */
#ifndef DM_TICK_H
#define DM_TICK_H

#include "dm_control.h"
#include "dm_estimator.h"

/* What dm_tick has done about a sample that the controller has not yet seen. */
typedef enum {
    DM_WAITING,
    DM_OBSERVED, /* and no more, since the estimator has moved */
    DM_UNSOLVED, /* likewise, since the law has no optimal answer */
    DM_COMMANDED
} dm_progress;

typedef struct {
    const dm_observer *observer;
    const dm_law *law;
    dm_control_state control;
    dm_estimator *estimator; /* or NULL */
    double *readings, *applied;

    /* Each force stays within `bound` of `steady` + `centre`. `asked` keeps the furthest that a first one would go. */
    const double *steady, *centre, *bound;
    double *asked;
    double *answer; /* the law's, so capped */

    const double *limit, *change;
    double *sent; /* a row of forces for each period */
    int moves;    /* in a command */
    dm_progress progress;
} dm_loop;

/* Write the command from that row on: the answer's `periods` within the limits, and then zeros. False, with nothing
 * written, unless they are finite. */
bool dm_command(dm_loop *loop, int row, const double *answer, int periods);
void dm_loop_observe(dm_loop *loop, bool is_first, bool is_lost);
/* For a later sample than the first. `row` is that of the period just ended; the command goes `delay` + 1 rows on. */
void dm_tick(dm_loop *loop, int row);

#endif
