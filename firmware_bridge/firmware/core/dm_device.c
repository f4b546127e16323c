/* The device's main loop. The core has no hardware, no heap and no floating point. */
#include "dm_outputs.h"
#include "dm_session.h"

#define BYTES_PER_POLL 8 /* bounds how long the line can keep a tick waiting */

dm_ring dm_received, dm_to_send;
volatile uint8_t dm_ticks;
uint8_t dm_slowdown = 1;

static dm_parser parser;

static uint8_t least(uint8_t one, uint8_t other) { return one < other ? one : other; }

void dm_init(const dm_abilities *board) {
    dm_offer.board = board;
    dm_offer.outputs = least(board->actuators, DM_ACTUATOR_ROOM);
    dm_offer.inputs = least(board->sensors, DM_MAX_SENSORS);
    dm_offer.encoders = board->encoders ? least(board->encoders->channels, DM_ENCODER_ROOM) : 0;
    dm_offer.bridges = board->bridges ? least(board->bridges->channels, DM_ACTUATOR_ROOM) : 0;
    parser.begun = false;
    dm_forget_session();
    board_enable_amplifiers(false);
    dm_outputs_init(board, dm_offer.bridges);
}

bool dm_is_busy(void) { return dm_has_reversal || !dm_ring_is_empty(&dm_received); }

void dm_poll(void) {
    uint8_t ticks = (uint8_t)(dm_ticks - dm_ticks_taken);
    dm_ticks_taken = (uint8_t)(dm_ticks_taken + ticks);
    if (dm_session.state == DM_STATE_ARMED) {
        if (board_stop_is_open()) dm_stop(DM_DEVICE_FAULT_EMERGENCY_STOP);
        if (ticks > 1) dm_stop(DM_DEVICE_FAULT_OVERRUN); /* every later force would come a period late */
    }
    if (ticks > 0 && dm_session.state != DM_STATE_UNCONFIGURED) dm_take_sample();
    if (dm_has_reversal) dm_outputs_finish_reversals();

    for (uint8_t count = 0; count < BYTES_PER_POLL; count++) {
        int16_t byte = dm_ring_take(&dm_received);
        if (byte < 0) break;
        uint8_t size = dm_parse(&parser, (uint8_t)byte);
        if (size == DM_NO_FRAME) continue;
        if (size == DM_BAD_FRAME || !dm_handle_request(parser.body, size)) dm_session.bad_frames++;
        break;
    }
}
