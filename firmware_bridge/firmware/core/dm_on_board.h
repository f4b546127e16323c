/* A controller that the host loads, and that the device then runs by itself. For the core only.
 * A build that defines DM_ARITHMETIC has it, from the folder on_board. */
#ifndef DM_ON_BOARD_H
#define DM_ON_BOARD_H

#include "dm_board.h"

/* Inlined into the main loop, a large function would take the registers in which an AVR parses each byte. */
#define DM_APART __attribute__((noinline))

/* A new session has none. */
void dm_on_board_forget(void);

/* The bytes are taken only if they follow those before, and fit. It returns how many it holds. */
DM_APART uint32_t dm_on_board_load(uint32_t offset, const uint8_t *bytes, uint8_t count);
/* A result of the protocol. */
DM_APART uint8_t dm_on_board_engage(uint32_t size, uint32_t checksum, uint8_t actuators, uint8_t sensors);

/* A lowest and a highest code for each actuator, as a message has them. False, with no change, if a pair is crossed. */
DM_APART bool dm_on_board_permit(const uint8_t *codes);

/* Drive the outputs with the last answer, and keep the readings of this period for the next. */
DM_APART void dm_on_board_hold(const uint8_t *readings);
/* False if a result is not finite, or overflows. */
DM_APART bool dm_on_board_compute(void);

#endif
