#include "dm_tick.h"

#include <stddef.h>

void dm_loop_observe(dm_loop *loop, bool is_first, bool is_lost) {
    dm_observe(loop->observer, &loop->control, is_first ? NULL : loop->applied, is_lost ? NULL : loop->readings);
    if (loop->estimator) dm_estimate(loop->estimator, is_lost ? loop->control.fitted : loop->readings, loop->applied);
}

bool dm_command(dm_loop *loop, int row, const double *answer, int periods) {
    int width = loop->law->actuators, known = (periods < loop->moves ? periods : loop->moves) * width;
    double *command = loop->sent + row * width;
    for (int at = 0; at < known; at++) {
        if (!dm_is_finite(answer[at])) return false;
    }
    for (int first = 0; first < width; first++) {
        double limit = loop->limit[first], change = loop->change[first], before = command[first - width];
        for (int at = first; at < loop->moves * width; at += width) {
            double force = dm_clip(at < known ? answer[at] : 0, -limit, limit);
            command[at] = before = dm_clip(force, before - change, before + change);
        }
    }
    return true;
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

    const double *forces = loop->control.forces;
    for (int first = 0; first < width; first++) {
        double centre = loop->steady[first] + loop->centre[first], bound = loop->bound[first];
        loop->asked[first] = dm_max(loop->asked[first], dm_abs(forces[first] - centre));
        for (int at = first; at < law->periods * width; at += width) {
            loop->answer[at] = dm_clip(forces[at], centre - bound, centre + bound);
        }
    }
    if (dm_command(loop, row + law->delay + 1, loop->answer, law->periods)) loop->progress = DM_COMMANDED;
}
