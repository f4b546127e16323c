/* The arithmetic of a loaded controller. A build has one of dm_fixed_kernel.c and dm_float_kernel.c. */
#ifndef DM_KERNEL_H
#define DM_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

/* DM_CONTROL_ROOM bytes. The design comes first, as the host sent it, so the processor must be little-endian. */
extern uint8_t *const dm_kernel_room;

/* False unless those bytes are a design for so many channels, and leave room for its variables. */
bool dm_kernel_start(uint32_t size, uint8_t actuators, uint8_t sensors);

/* From a sample, and the outputs of the period that it begins, to the codes that are wanted in the next period.
 * False if a result is not finite, or overflows. */
bool dm_kernel_step(const int16_t *readings, const int16_t *outputs, int16_t *wanted);

#endif
