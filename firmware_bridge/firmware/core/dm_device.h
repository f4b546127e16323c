/* The device: the protocol and its safety rules, with no hardware, no heap and no floating point. */
#ifndef DM_DEVICE_H
#define DM_DEVICE_H

#include "dm_board.h"

#ifndef DM_ACTUATOR_ROOM
#define DM_ACTUATOR_ROOM 4 /* each costs 2 * DM_WINDOW bytes of RAM */
#endif
#define DM_WINDOW 64 /* periods; a power of two */
#define DM_MAX_NAME 24

/* Start unconfigured, with the amplifiers off and every output at zero. `abilities` must outlive the device. */
void dm_init(const dm_abilities *abilities);

/* Call it as often as possible. It does a bounded amount of work, and never waits. */
void dm_poll(void);

#endif
