/* The core as a program on this computer, with a clock and pins that its standard input drives. For tests.
 *
 * A request is: u8 ticks, u8 stop is open, u8 trigger is active, i16 for each sensor, u16 count, that many bytes
 * from the host. Its answer is: u8 amplifiers are on, i16 for each actuator, u16 count, that many bytes to the host.
 */
#include <stdio.h>

#include "dm_board.h"
#include "dm_frame.h"

#define ACTUATORS 2
#define SENSORS 6

enum { TICKS, STOP, TRIGGER, INPUTS, IN_COUNT = INPUTS + 2 * SENSORS, IN_BYTES = IN_COUNT + 2 };
enum { ENABLED, OUTPUTS, OUT_COUNT = OUTPUTS + 2 * ACTUATORS, OUT_BYTES = OUT_COUNT + 2 };

static const dm_abilities abilities = {"host", ACTUATORS, SENSORS, 10, 32767, 500000u, 3000000000u, 340000u, 80000u};

static uint8_t request[IN_BYTES + UINT16_MAX], answer[OUT_BYTES + UINT16_MAX];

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
        } while (given < count || !dm_ring_is_empty(&dm_received));
        dm_put16(answer + OUT_COUNT, written);
        fwrite(answer, 1, (size_t)(OUT_BYTES + written), stdout);
        fflush(stdout);
    }
    return 0;
}
