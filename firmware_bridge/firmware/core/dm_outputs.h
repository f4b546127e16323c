/* The outputs: limits, slew, quantisation, and the reversal of an H-bridge. For the core only. */
#ifndef DM_OUTPUTS_H
#define DM_OUTPUTS_H

#include "dm_board.h"

/* Everything at zero, and no actuator. `bridges` of the board's are in use. */
void dm_outputs_init(const dm_abilities *abilities, uint8_t bridges);

/* The codes from one of an output's levels to the next. */
uint16_t dm_quantum(bool is_bridge);

/* A new session's actuators. Each has the channel, the limit and the slew of a Configure message at `words`. */
void dm_outputs_configure(const uint8_t *words, uint8_t count);

void dm_outputs_zero(void);
/* Each actuator goes as near to its code as its limits let it. */
void dm_outputs_drive(const int16_t *wanted);
/* What each actuator is given. */
extern int16_t dm_outputs[DM_ACTUATOR_ROOM];

/* While a bridge waits at zero duty to turn its direction pin, dm_outputs_finish_reversals must be called. */
extern bool dm_has_reversal;
void dm_outputs_finish_reversals(void);

#define DM_ACTUATOR_WORDS 3

static inline int32_t dm_clip(int32_t value, int32_t bound) {
    return value > bound ? bound : value < -bound ? -bound : value;
}

#endif
