/* It takes >> of a negative number to round down, as every usual compiler does. */
#include "dm_fixed.h"

#define STATE_END ((int32_t)1 << (15 + DM_FIXED_FRACTION))

bool dm_fixed_is_valid(const dm_fixed *controller) {
    const int16_t *entry = controller->rows;
    for (int row = 0; row < controller->states + controller->outputs; row++, entry++) {
        int32_t sum = 0;
        for (int left = controller->states + controller->inputs; left > 0; left--, entry++) {
            sum += *entry < 0 ? -(int32_t)*entry : *entry;
        }
        if (sum > DM_FIXED_LARGEST_ROW || *entry < 0 || *entry > 30) return false;
    }
    return true;
}

/* Half a unit, so that rounding down gives the nearest. */
void dm_fixed_reset(const dm_fixed *controller, int32_t *states) {
    for (uint8_t at = 0; at < controller->states; at++) states[at] = 1 << (DM_FIXED_FRACTION - 1);
}

static int32_t row_value(const int16_t *row, const int16_t *vector, uint8_t width) {
    int32_t sum = 0;
    for (; width > 0; width--) sum += (int32_t)*row++ * *vector++;
    uint8_t shift = (uint8_t)*row;
    for (; shift >= 8; shift -= 8) sum >>= 8; /* an 8-bit processor moves a byte quicker than a bit */
    return sum >> shift;
}

bool dm_fixed_step(const dm_fixed *controller, int32_t *states, int16_t *vector, int16_t *outputs) {
    uint8_t count = controller->states, width = (uint8_t)(count + controller->inputs);
    const int16_t *row = controller->rows;
    for (uint8_t at = 0; at < count; at++) vector[at] = (int16_t)(states[at] * (1 << (16 - DM_FIXED_FRACTION)) >> 16);
    for (uint8_t at = 0; at < count; at++, row += width + 1) {
        states[at] += row_value(row, vector, width);
        if (states[at] < -STATE_END || states[at] >= STATE_END) return false;
    }
    for (uint8_t at = 0; at < controller->outputs; at++, row += width + 1) {
        int32_t value = row_value(row, vector, width);
        outputs[at] = (int16_t)(value > 32767 ? 32767 : value < -32767 ? -32767 : value);
    }
    return true;
}
