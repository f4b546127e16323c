/* A loaded design for the control core, in single precision. docs/protocol.md gives its layout. */
#include <limits.h>
#include <stddef.h>

#include "dm_control.h"
#include "dm_frame.h"
#include "dm_kernel.h"

#if INT_MAX != 0x7FFFFFFF /* the room is shared out in words, and an int counts a table's entries */
#error "A controller in floating point needs a 32-bit processor. Give this board the arithmetic 'fixed'."
#endif

enum { STATES, ACTUATORS, SENSORS, PERIODS, PASSES, UNUSED, ENTRIES, HEADER_BYTES = ENTRIES + 2 };

#define WORDS (DM_CONTROL_ROOM / 4)

static union {
    uint8_t bytes[DM_CONTROL_ROOM];
    unsigned short halves[2 * WORDS];
    float reals[WORDS];
    int places[WORDS];
} room;

uint8_t *const dm_kernel_room = room.bytes;

static dm_observer observer;
static dm_law law;
static dm_control_state state;
static const float *per_code, *at_zero; /* of each sensor, and then of each actuator */
static float *values, *sent;
static bool has_begun;
static uint32_t words_taken;

/* The next so many words' place. One past the room is never used. */
static uint32_t take(int words) {
    uint32_t place = words_taken;
    words_taken += (uint32_t)words;
    return words_taken <= WORDS ? place : 0;
}

static float *reals(int count) { return room.reals + take(count); }

static void find_the_tables(int states, int actuators, int sensors, int size, int entries) {
    bool has_qp = law.qp.most_passes > 0;
    words_taken = HEADER_BYTES / 4;
    per_code = reals(sensors + actuators);
    at_zero = reals(sensors + actuators);
    observer.transition = reals(entries);
    observer.output = reals(sensors * (states + 1));
    observer.correction = reals(sensors * states);
    law.by_present = reals((states + actuators + 1) * size);
    law.feedforward = reals(actuators * states);
    law.unit = reals(actuators);
    law.limit = has_qp ? reals(actuators) : NULL;
    law.change = has_qp ? reals(actuators) : NULL;
    law.qp.hessian = has_qp ? reals(size * size) : NULL;
    law.qp.inverse = has_qp ? reals(size * size) : NULL;
    observer.counts = room.halves + 2 * take((states + 1) / 2);
    observer.columns = room.halves + 2 * take((entries + 1) / 2);
}

static void place_the_variables(int states, int actuators, int sensors, int size) {
    values = reals(sensors);
    sent = reals(2 * actuators);
    state.estimate = reals(states);
    state.fitted = reals(sensors);
    state.forces = reals(size);
    state.work = reals(DM_CONTROL_WORK(states, actuators, law.periods));
    state.qp.x = reals(size);
    state.qp.multipliers = reals(size);
    state.qp.work = reals(DM_QP_WORK(size));
    state.qp.places = room.places + take(size);
    state.qp.sides = (signed char *)room.bytes + 4 * take((size + 3) / 4);
}

static bool transition_is_valid(int entries) {
    int counted = 0;
    for (int row = 0; row < observer.states; row++) counted += observer.counts[row];
    for (int entry = 0; entry < entries; entry++) {
        if (observer.columns[entry] > observer.states + observer.actuators) return false;
    }
    return counted == entries;
}

bool dm_kernel_start(uint32_t size, uint8_t actuators, uint8_t sensors) {
    const uint8_t *header = room.bytes;
    if (size < HEADER_BYTES || header[ACTUATORS] != actuators || header[SENSORS] != sensors) return false;
    if (actuators == 0 || header[PERIODS] == 0 || header[UNUSED] != 0) return false;
    int entries = dm_get16(header + ENTRIES);
    observer.states = law.states = header[STATES];
    observer.actuators = law.actuators = actuators;
    observer.sensors = sensors;
    law.delay = 1;
    law.periods = header[PERIODS];
    law.qp.size = law.periods * actuators;
    law.qp.most_passes = header[PASSES];
    find_the_tables(law.states, actuators, sensors, law.qp.size, entries);
    if (size != 4 * words_taken) return false;
    place_the_variables(law.states, actuators, sensors, law.qp.size);
    if (words_taken > WORDS || !transition_is_valid(entries)) return false;
    for (uint32_t at = size; at < 4 * words_taken; at++) room.bytes[at] = 0;
    has_begun = false;
    return true;
}

bool dm_kernel_step(const int16_t *readings, const int16_t *outputs, int16_t *wanted) {
    int sensors = observer.sensors, width = law.actuators;
    for (int at = 0; at < sensors; at++) values[at] = per_code[at] * readings[at] + at_zero[at];
    for (int at = 0; at < width; at++) {
        sent[at] = sent[width + at];
        sent[width + at] = per_code[sensors + at] * outputs[at] + at_zero[sensors + at];
    }
    dm_observe(&observer, &state, has_begun ? sent : NULL, values);
    has_begun = true;
    if (dm_answer(&law, &state, sent) == DM_FAILED) return false;
    for (int at = 0; at < width; at++) {
        float code = (state.forces[at] - at_zero[sensors + at]) / per_code[sensors + at];
        if (!dm_is_finite(code)) return false;
        wanted[at] = (int16_t)(dm_clip(code, -DM_FULL_SCALE, DM_FULL_SCALE) + (code < 0 ? -0.5f : 0.5f));
    }
    return true;
}
