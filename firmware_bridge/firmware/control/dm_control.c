#include "dm_control.h"

#include <stddef.h>

static void predict(const dm_observer *observer, dm_control_state *state, const dm_real *applied) {
    int states = observer->states;
    dm_real *before = state->work;
    for (int at = 0; at < states; at++) before[at] = state->estimate[at];
    for (int at = 0; at < observer->actuators; at++) before[states + at] = applied[at];
    before[states + observer->actuators] = 1;
    const dm_real *entry = observer->transition;
    const unsigned short *column = observer->columns;
    for (int row = 0; row < states; row++) {
        dm_real sum = 0;
        for (int left = observer->counts[row]; left > 0; left--) sum += *entry++ * before[*column++];
        state->estimate[row] = sum;
    }
}

static void fit(const dm_observer *observer, dm_control_state *state) {
    const dm_real *row = observer->output;
    for (int sensor = 0; sensor < observer->sensors; sensor++, row += observer->states + 1) {
        state->fitted[sensor] = dm_dot(row, state->estimate, observer->states) + row[observer->states];
    }
}

void dm_observe(const dm_observer *observer, dm_control_state *state, const dm_real *applied, const dm_real *readings) {
    if (applied != NULL) predict(observer, state, applied);
    fit(observer, state);
    if (readings == NULL) return;
    dm_real *innovation = state->fitted;
    for (int sensor = 0; sensor < observer->sensors; sensor++) innovation[sensor] = readings[sensor] - innovation[sensor];
    dm_add_rows(state->estimate, observer->states, observer->correction, observer->states, NULL, innovation,
                observer->sensors);
    fit(observer, state);
}

static bool keeps_force_limits(const dm_law *law, const dm_real *moves) {
    for (int period = 0; period < law->periods; period++) {
        for (int at = 0; at < law->actuators; at++) {
            if (!(dm_abs(*moves++) < law->limit[at])) return false;
        }
    }
    return true;
}

static bool keeps_slew_limits(const dm_law *law, const dm_real *moves, const dm_real *last_force) {
    for (int at = 0; at < law->actuators; at++) {
        dm_real before = last_force[at] / law->unit[at], change = law->change[at] + DM_TOLERANCE;
        for (int period = 0; period < law->periods && dm_is_finite(change); period++) {
            dm_real move = moves[period * law->actuators + at];
            if (dm_abs(move - before) > change) return false;
            before = move;
        }
    }
    return true;
}

/* The first move's slew limit is a simple bound too. The later ones are only checked. */
static dm_outcome constrain(const dm_law *law, dm_control_state *state, dm_real *goal, const dm_real *last_force) {
    int width = law->actuators, size = law->periods * width;
    dm_real *lower = goal + size, *upper = lower + size;
    signed char *sides = state->qp.sides;
    if (keeps_force_limits(law, goal) && keeps_slew_limits(law, goal, last_force)) {
        for (int at = 0; at < size; at++) sides[at] = 0;
        return DM_OPTIMAL;
    }
    if (law->qp.hessian == NULL) return DM_FAILED;
    for (int at = 0; at < width; at++) {
        dm_real limit = law->limit[at], before = last_force[at] / law->unit[at];
        for (int later = at + width; later < size; later += width) lower[later] = -(upper[later] = limit);
        lower[at] = dm_clip(before - law->change[at], -limit, limit);
        upper[at] = dm_clip(before + law->change[at], -limit, limit);
    }
    for (int at = 0; at + width < size; at++) sides[at] = dm_is_finite(upper[at]) ? sides[at + width] : 0;
    int passes = dm_qp_solve(&law->qp, &state->qp, goal, lower, upper);
    if (passes == DM_QP_SINGULAR) {
        for (int at = 0; at < size; at++) sides[at] = 0;
        return DM_FAILED;
    }
    for (int at = 0; at < size; at++) goal[at] = dm_clip(state->qp.x[at], lower[at], upper[at]);
    return passes != DM_QP_UNFINISHED && keeps_slew_limits(law, goal, last_force) ? DM_OPTIMAL : DM_SUBOPTIMAL;
}

dm_outcome dm_answer(const dm_law *law, dm_control_state *state, const dm_real *sent) {
    int width = law->actuators, size = law->periods * width, pending = law->delay * width;
    const dm_real *by_pending = law->by_present + law->states * size, *constant = by_pending + pending * size;
    dm_real *moves = state->work, sum = 0;
    for (int at = 0; at < size; at++) moves[at] = constant[at];
    dm_add_rows(moves, size, law->by_present, size, NULL, state->estimate, law->states);
    dm_add_rows(moves, size, by_pending, size, NULL, sent + width, pending);
    if (!dm_is_finite(dm_dot(moves, moves, size))) return DM_FAILED;

    dm_outcome outcome = law->limit == NULL ? DM_OPTIMAL : constrain(law, state, moves, sent + pending);
    for (int at = 0; at < width; at++) {
        for (int later = at; later < size; later += width) state->forces[later] = moves[later] * law->unit[at];
        if (law->feedforward != NULL) {
            sum += state->forces[at] += dm_dot(law->feedforward + at * law->states, state->estimate, law->states);
        }
    }
    return dm_is_finite(sum) ? outcome : DM_FAILED;
}
