/* The core as a program on this computer, with a clock and pins that its standard input drives. For tests.
 *
 * A request is: u8 ticks, u8 stop is open, u8 trigger is active, i16 for each sensor, u16 for each encoder, u16 count,
 * that many bytes from the host. Its answer is: u8 amplifiers are on, i16 for each actuator, i16 for each bridge,
 * u16 count, that many bytes to the host. An encoder's lines go through every edge up to its new value, but one that
 * is just two counts on gets there in a single edge, which is a miss.
 */
#include <assert.h>
#include <stdio.h>

#include "dm_board.h"
#include "dm_frame.h"

#define ACTUATORS 2
#define SENSORS 6
#define ENCODERS 2
#define BRIDGES 2
#define POLLS_TO_SETTLE 3

enum { TICKS, STOP, TRIGGER, INPUTS, SHAFTS = INPUTS + 2 * SENSORS, IN_COUNT = SHAFTS + 2 * ENCODERS };
enum { ENABLED, OUTPUTS, MOTORS = OUTPUTS + 2 * ACTUATORS, OUT_COUNT = MOTORS + 2 * BRIDGES };
enum { IN_BYTES = IN_COUNT + 2, OUT_BYTES = OUT_COUNT + 2 };

static uint8_t request[IN_BYTES + UINT16_MAX], answer[OUT_BYTES + UINT16_MAX];
static dm_quadrature counters[ENCODERS];
static uint16_t shafts[ENCODERS];
static struct {
    uint16_t duty;
    uint8_t polls;
    bool is_negative;
} motors[BRIDGES];

static void start_encoder(uint8_t channel) { assert(channel < ENCODERS); }
static bool read_encoder(uint8_t channel, uint16_t *count) { return dm_take_count(&counters[channel], count); }

static void turn(uint8_t channel) {
    int left = (int16_t)(dm_get16(request + SHAFTS + 2 * channel) - shafts[channel]);
    for (int step = left == 2 ? 2 : left < 0 ? -1 : 1; left != 0; left -= step) {
        uint16_t at = shafts[channel] = (uint16_t)(shafts[channel] + step);
        dm_count_edge(&counters[channel], (at + 1) & 2, at & 2);
    }
}

static void write_duty(uint8_t channel, uint16_t duty) {
    motors[channel].duty = duty, motors[channel].polls = 0;
    dm_put16(answer + MOTORS + 2 * channel, motors[channel].is_negative ? (uint16_t)-duty : duty);
}

static bool duty_has_settled(uint8_t channel) { return ++motors[channel].polls >= POLLS_TO_SETTLE; }

static void write_direction(uint8_t channel, bool is_negative) {
    bool is_idle = motors[channel].duty == 0 && motors[channel].polls >= POLLS_TO_SETTLE;
    assert(is_idle || is_negative == motors[channel].is_negative);
    motors[channel].is_negative = is_negative;
}

static const dm_encoders encoders = {ENCODERS, start_encoder, read_encoder};
static const dm_bridges bridges = {BRIDGES, 9, write_duty, duty_has_settled, write_direction};
static const dm_abilities abilities = {
    "host", ACTUATORS, SENSORS, 10, 32767, 500000u, 3000000000u, 340000u, 80000u, &encoders, &bridges,
};

void board_start_sending(void) {}
bool board_set_period(uint32_t period_ns) { return period_ns % 50000 == 0; }

int16_t board_read_sensor(uint8_t channel) { /* through a 10-bit converter */
    return dm_code_from_adc((uint16_t)((dm_get16(request + INPUTS + 2 * channel) ^ 0x8000u) >> 6), 10);
}

void board_write_actuator(uint8_t channel, int16_t code) { dm_put16(answer + OUTPUTS + 2 * channel, (uint16_t)code); }
void board_enable_amplifiers(bool on) { answer[ENABLED] = on; }
bool board_stop_is_open(void) { return request[STOP]; }
bool board_trigger_is_active(void) { return request[TRIGGER]; }

int main(void) {
    dm_init(&abilities);
    while (fread(request, 1, IN_BYTES, stdin) == IN_BYTES) {
        size_t count = fread(request + IN_BYTES, 1, dm_get16(request + IN_COUNT), stdin), given = 0;
        uint16_t written = 0;
        dm_ticks = (uint8_t)(dm_ticks + request[TICKS]);
        for (uint8_t channel = 0; channel < ENCODERS && request[TICKS]; channel++) turn(channel);
        do {
            if (dm_ring_is_empty(&dm_received)) {
                for (int more = 20; more > 0 && given < count; more--) {
                    dm_ring_put(&dm_received, request[IN_BYTES + given++]);
                }
            }
            dm_poll();
            while (!dm_ring_is_empty(&dm_to_send) && written < UINT16_MAX) {
                answer[OUT_BYTES + written++] = (uint8_t)dm_ring_take(&dm_to_send);
            }
        } while (given < count || dm_is_busy());
        dm_put16(answer + OUT_COUNT, written);
        fwrite(answer, 1, (size_t)(OUT_BYTES + written), stdout);
        fflush(stdout);
    }
    return 0;
}
