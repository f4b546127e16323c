#include "dm_outputs.h"

#include "dm_frame.h"

typedef struct {
    uint8_t channel;
    bool is_bridge, is_reversing;
    int16_t limit;
    uint16_t slew, quantum;
    int16_t level; /* before quantisation, so that a slow slew still moves */
} actuator;

int16_t dm_outputs[DM_ACTUATOR_ROOM];
bool dm_has_reversal;

static const dm_abilities *board;
static uint8_t bridge_count, actuator_count;
static actuator actuators[DM_ACTUATOR_ROOM];
static bool is_negative[DM_ACTUATOR_ROOM]; /* each bridge's direction pin */

void dm_outputs_init(const dm_abilities *abilities, uint8_t bridges) {
    board = abilities;
    bridge_count = bridges;
    actuator_count = 0;
    dm_outputs_zero();
    for (uint8_t channel = 0; channel < bridges; channel++) {
        is_negative[channel] = false;
        board->bridges->write_direction(channel, false);
    }
}

uint16_t dm_quantum(bool is_bridge) {
    return (uint16_t)(1u << (16 - (is_bridge ? board->bridges->bits : board->output_bits)));
}

void dm_outputs_configure(const uint8_t *words, uint8_t count) {
    actuator_count = count;
    for (actuator *each = actuators; count > 0; count--, each++, words += 2 * DM_ACTUATOR_WORDS) {
        each->channel = *words;
        each->is_bridge = dm_get16(words) >= DM_BRIDGE;
        each->quantum = dm_quantum(each->is_bridge);
        each->limit = (int16_t)dm_get16(words + 2);
        each->slew = dm_get16(words + 4);
    }
}

void dm_outputs_zero(void) {
    for (uint8_t channel = 0; channel < board->actuators; channel++) board_write_actuator(channel, 0);
    for (uint8_t channel = 0; channel < bridge_count; channel++) board->bridges->write_duty(channel, 0);
    for (uint8_t place = 0; place < DM_ACTUATOR_ROOM; place++) {
        actuators[place].level = dm_outputs[place] = 0;
        actuators[place].is_reversing = false;
    }
    dm_has_reversal = false;
}

/* A PWM cycle ends with the duty that it began with. Turning the pin at once would push that the wrong way. */
static void drive_bridge(actuator *each, int16_t output) {
    bool was_reversing = each->is_reversing;
    each->is_reversing = output != 0 && (output < 0) != is_negative[each->channel];
    if (!each->is_reversing) {
        board->bridges->write_duty(each->channel, (uint16_t)(output < 0 ? -output : output));
    } else if (!was_reversing) {
        board->bridges->write_duty(each->channel, 0);
        dm_has_reversal = true;
    }
}

void dm_outputs_finish_reversals(void) {
    dm_has_reversal = false;
    for (uint8_t place = 0; place < actuator_count; place++) {
        actuator *each = &actuators[place];
        if (each->is_reversing && board->bridges->duty_has_settled(each->channel)) {
            is_negative[each->channel] = dm_outputs[place] < 0;
            board->bridges->write_direction(each->channel, dm_outputs[place] < 0);
            drive_bridge(each, dm_outputs[place]);
        }
        dm_has_reversal |= each->is_reversing;
    }
}

void dm_outputs_drive(const int16_t *wanted) {
    for (uint8_t place = 0; place < actuator_count; place++) {
        actuator *each = &actuators[place];
        each->level = (int16_t)(each->level + dm_clip(dm_clip(wanted[place], each->limit) - each->level, each->slew));
        int32_t step = each->quantum, nearest = (each->level + (step >> 1)) & -step;
        int16_t output = dm_outputs[place] = (int16_t)dm_clip(nearest, each->limit & -step);
        if (each->is_bridge) {
            drive_bridge(each, output);
        } else {
            board_write_actuator(each->channel, output);
        }
    }
}
