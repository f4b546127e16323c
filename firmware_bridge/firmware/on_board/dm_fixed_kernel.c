/* A loaded design in fixed point: u8 states, actuators, sensors and 0; then the rows of dm_fixed.h.
 * Its inputs are the readings, the outputs of the period that begins, and a constant. */
#include "dm_fixed.h"
#include "dm_kernel.h"

#define HEADER_BYTES 4

static union {
    uint8_t bytes[DM_CONTROL_ROOM];
    int16_t halves[DM_CONTROL_ROOM / 2];
    int32_t words[DM_CONTROL_ROOM / 4];
} room;

uint8_t *const dm_kernel_room = room.bytes;

static dm_fixed controller;
static int32_t *states;
static int16_t *vector;

bool dm_kernel_start(uint32_t size, uint8_t actuators, uint8_t sensors) {
    if (size < HEADER_BYTES || room.bytes[1] != actuators || room.bytes[2] != sensors || room.bytes[3]) return false;
    uint32_t count = room.bytes[0], width = count + sensors + actuators + 1, states_at = (size + 3) / 4;
    if (width > UINT8_MAX || size != HEADER_BYTES + 2 * (count + actuators) * (width + 1)) return false;
    if (4 * (states_at + count) + 2 * width > DM_CONTROL_ROOM) return false;
    controller.states = (uint8_t)count;
    controller.inputs = (uint8_t)(width - count);
    controller.outputs = actuators;
    controller.rows = room.halves + HEADER_BYTES / 2;
    if (!dm_fixed_is_valid(&controller)) return false;
    states = room.words + states_at;
    vector = room.halves + 2 * (states_at + count);
    dm_fixed_reset(&controller, states);
    return true;
}

bool dm_kernel_step(const int16_t *readings, const int16_t *outputs, int16_t *wanted) {
    int16_t *input = vector + controller.states;
    for (int left = controller.inputs - controller.outputs - 1; left > 0; left--) *input++ = *readings++;
    for (int left = controller.outputs; left > 0; left--) *input++ = *outputs++;
    *input = DM_FIXED_ONE;
    return dm_fixed_step(&controller, states, vector, wanted);
}
