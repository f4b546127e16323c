/* All that a board and the core know of each other. A board's file includes this, and nothing else of the core. */
#ifndef DM_BOARD_H
#define DM_BOARD_H

#include <stdbool.h>
#include <stdint.h>

#include "dm_quadrature.h"
#include "dm_ring.h"

/* Quadrature encoders. The core makes the counts 32 bits wide, so one may move 32767 counts in a period. */
typedef struct {
    uint8_t channels;               /* the host is offered the first DM_ENCODER_ROOM */
    void (*start)(uint8_t channel); /* a session will read it: claim its pins. It may be NULL */
    bool (*read)(uint8_t channel, uint16_t *count); /* false if an edge was missed since the last call */
} dm_encoders;

/* H-bridges that take PWM and a direction. The core changes a direction only once a duty of zero has settled. */
typedef struct {
    uint8_t channels; /* the host is offered the first DM_ACTUATOR_ROOM */
    uint8_t bits;     /* 2 to 16, the sign included */
    void (*write_duty)(uint8_t channel, uint16_t duty); /* out of 32768. At 0 the pin must stay low */
    bool (*duty_has_settled)(uint8_t channel);          /* a PWM cycle has begun since it was written */
    void (*write_direction)(uint8_t channel, bool is_negative);
} dm_bridges;

typedef struct {
    const char *name;     /* up to 24 characters */
    uint8_t actuators;    /* output channels; the host is offered the first DM_ACTUATOR_ROOM */
    uint8_t sensors;      /* input channels; the host is offered the first 16 */
    uint8_t output_bits;  /* 2 to 16; outputs are whole multiples of 2^(16 - bits) */
    uint16_t output_limit; /* the largest limit that a host may ask for, in codes */
    uint32_t min_period_ns, max_period_ns;
    uint32_t work_ns, work_per_sensor_ns; /* what a period takes at worst, the line included; 0 if not known */
    const dm_encoders *encoders;          /* NULL if it has none */
    const dm_bridges *bridges;            /* likewise */
} dm_abilities;

#ifndef DM_ACTUATOR_ROOM
#define DM_ACTUATOR_ROOM 4 /* up to 8; each costs 141 bytes of RAM */
#endif
#define DM_ENCODER_ROOM 4
#define DM_NO_CRYSTAL_MARK " (no crystal)" /* ends the name of a board whose clock may be 1 % off */

/* What the core supplies. */

/* Start unconfigured, with the amplifiers off and every output at zero. `abilities` must outlive the device. */
void dm_init(const dm_abilities *abilities);
/* Call it as often as possible. It does a bounded amount of work, and never waits. */
void dm_poll(void);
/* Whether dm_poll has work left that no tick and no new byte will announce. Until then a board must not sleep. */
bool dm_is_busy(void);

/* The board puts each byte from the host into the first, sends what it takes from the second, and adds one to the
 * third at the end of each period. It may do each from an interrupt. */
extern dm_ring dm_received, dm_to_send;
extern volatile uint8_t dm_ticks;
/* A board that finds its clock slower than its build comment assumes sets this to the factor, rounded up. */
extern uint8_t dm_slowdown;

/* What a board supplies. The core calls these from dm_init and dm_poll only, never from an interrupt. */

/* A frame has been put into dm_to_send. A board that polls its UART need do nothing. */
void board_start_sending(void);
/* Restart the sample clock. False, with the clock unchanged, if it cannot keep exactly this period. */
bool board_set_period(uint32_t period_ns);

/* Codes run from -32767 to 32767. An input at either end of its converter's range must read as that end. */
int16_t board_read_sensor(uint8_t channel);
void board_write_actuator(uint8_t channel, int16_t code);
void board_enable_amplifiers(bool on);

bool board_stop_is_open(void);
bool board_trigger_is_active(void);

/* An unsigned conversion of `bits` bits, with zero at mid-scale, as a code. */
static inline int16_t dm_code_from_adc(uint16_t value, uint8_t bits) {
    uint16_t highest = (uint16_t)(0xFFFFu >> (16 - bits));
    if (value >= highest) return 32767;
    if (value == 0) return -32767;
    return (int16_t)((int32_t)(uint16_t)(value << (16 - bits)) - 32768);
}

#endif
