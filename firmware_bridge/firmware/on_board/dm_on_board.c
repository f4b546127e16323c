#include "dm_on_board.h"

#include "dm_frame.h"
#include "dm_kernel.h"
#include "dm_outputs.h"

#define CRC32_POLYNOMIAL 0xEDB88320u /* reflected */

static uint32_t loaded, crc;
static uint8_t actuator_count, sensor_count;
static int16_t lowest[DM_ACTUATOR_ROOM], highest[DM_ACTUATOR_ROOM], wanted[DM_ACTUATOR_ROOM];
static int16_t sample[DM_MAX_SENSORS];

void dm_on_board_forget(void) {
    loaded = 0;
    crc = UINT32_MAX;
    for (uint8_t place = 0; place < DM_ACTUATOR_ROOM; place++) lowest[place] = highest[place] = wanted[place] = 0;
}

/* The checksum grows with each piece, because a whole design's would outlast the chip's watchdog. */
uint32_t dm_on_board_load(uint32_t offset, const uint8_t *bytes, uint8_t count) {
    if (offset != loaded || count > DM_CONTROL_ROOM - loaded) return loaded;
    for (; count > 0; count--) {
        crc ^= dm_kernel_room[loaded++] = *bytes++;
        for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ CRC32_POLYNOMIAL : crc >> 1;
    }
    return loaded;
}

uint8_t dm_on_board_engage(uint32_t size, uint32_t checksum, uint8_t actuators, uint8_t sensors) {
    if (size != loaded || checksum != (uint32_t)~crc) return DM_RESULT_NOT_LOADED;
    actuator_count = actuators;
    sensor_count = sensors;
    return dm_kernel_start(size, actuators, sensors) ? DM_RESULT_OK : DM_RESULT_BAD_DESIGN;
}

bool dm_on_board_permit(const uint8_t *codes) {
    for (uint8_t place = 0; place < actuator_count; place++) {
        if ((int16_t)dm_get16(codes + 4 * place) > (int16_t)dm_get16(codes + 4 * place + 2)) return false;
    }
    for (uint8_t place = 0; place < actuator_count; place++, codes += 4) {
        lowest[place] = (int16_t)dm_get16(codes);
        highest[place] = (int16_t)dm_get16(codes + 2);
    }
    return true;
}

void dm_on_board_hold(const uint8_t *readings) {
    for (uint8_t place = 0; place < actuator_count; place++) {
        if (wanted[place] < lowest[place]) wanted[place] = lowest[place];
        if (wanted[place] > highest[place]) wanted[place] = highest[place];
    }
    dm_outputs_drive(wanted);
    for (uint8_t place = 0; place < sensor_count; place++) sample[place] = (int16_t)dm_get16(readings + 2 * place);
}

bool dm_on_board_compute(void) { return dm_kernel_step(sample, dm_outputs, wanted); }
