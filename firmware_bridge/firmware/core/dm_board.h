/* What a board supplies. The core calls these from dm_init and dm_poll only, never from an interrupt. */
#ifndef DM_BOARD_H
#define DM_BOARD_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *name;     /* up to DM_MAX_NAME characters */
    uint8_t actuators;    /* output channels, up to DM_ACTUATOR_ROOM */
    uint8_t sensors;      /* input channels, up to DM_MAX_SENSORS */
    uint8_t output_bits;  /* 2 to 16; outputs are whole multiples of 2^(16 - bits) */
    uint16_t output_limit; /* the largest limit that a host may ask for, in codes */
    uint32_t min_period_ns, max_period_ns;
    uint32_t work_ns, work_per_sensor_ns; /* what a period takes at worst, the line included; 0 if not known */
} dm_abilities;

/* The next byte from the host, or -1. */
int16_t board_read_byte(void);
/* Queue a whole frame without waiting, or drop it if there is no room. */
void board_write(const uint8_t *frame, uint8_t length);

/* Restart the sample clock. False, with the clock unchanged, if it cannot keep exactly this period. */
bool board_set_period(uint32_t period_ns);
/* How many periods have ended since the last call. */
uint8_t board_take_ticks(void);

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
