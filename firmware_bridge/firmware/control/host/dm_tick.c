#include "dm_tick.h"

#include <stddef.h>

void dm_loop_observe(dm_loop *loop, bool is_first, bool is_lost) {
    dm_observe(loop->observer, &loop->control, is_first ? NULL : loop->applied, is_lost ? NULL : loop->readings);
    if (loop->estimator) dm_estimate(loop->estimator, is_lost ? loop->control.fitted : loop->readings, loop->applied);
}

void dm_tick(dm_loop *loop, int row) {
    const dm_law *law = loop->law;
    int width = law->actuators;
    double *sent = loop->sent + row * width, logarithm = loop->estimator ? loop->estimator->logarithm : 0;
    dm_loop_observe(loop, false, false);
    loop->progress = DM_OBSERVED;
    if (loop->estimator && loop->estimator->logarithm != logarithm) return;
    loop->progress = DM_UNSOLVED;
    if (dm_answer(law, &loop->control, sent) != DM_OPTIMAL) return;

    for (int at = 0; at < width; at++) {
        const double *forces = loop->control.forces + at;
        double *answer = loop->answer + at, *command = sent + (law->delay + 1) * width + at, before = command[-width];
        double centre = loop->steady[at] + loop->centre[at], bound = loop->bound[at];
        double limit = loop->limit[at], change = loop->change[at];
        loop->asked[at] = dm_max(loop->asked[at], dm_abs(*forces - centre));
        for (int move = 0; move < law->periods; move++) {
            answer[move * width] = dm_clip(forces[move * width], centre - bound, centre + bound);
        }
        for (int move = 0; move < loop->moves; move++) {
            double force = dm_clip(move < law->periods ? answer[move * width] : 0, -limit, limit);
            command[move * width] = before = dm_clip(force, before - change, before + change);
        }
    }
    loop->progress = DM_COMMANDED;
}
