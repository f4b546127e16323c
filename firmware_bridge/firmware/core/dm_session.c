#include "dm_session.h"

#include "dm_on_board.h"
#include "dm_outputs.h"

dm_channel_offer dm_offer;
dm_session_state dm_session;
int16_t dm_window[DM_WINDOW][DM_ACTUATOR_ROOM];
uint8_t dm_ticks_taken;
uint8_t dm_outgoing_frame[DM_LONGEST_MESSAGE + DM_FRAME_EXTRA];

void dm_forget_session(void) {
    uint8_t *bytes = (uint8_t *)&dm_session;
    for (uint16_t at = 0; at < sizeof dm_session; at++) bytes[at] = 0;
#ifdef DM_ARITHMETIC
    dm_on_board_forget();
#endif
}

bool dm_is_running(void) { return dm_session.state == DM_STATE_ARMED && !(dm_session.flags & DM_FLAG_WAITING); }

void dm_send(uint8_t type, uint8_t size) {
    DM_OUTGOING[0] = type;
    dm_ring_put_frame(&dm_to_send, dm_outgoing_frame, dm_wrap(dm_outgoing_frame, size));
    board_start_sending();
}

void dm_stop(uint8_t fault) {
    board_enable_amplifiers(false);
    dm_outputs_zero();
    dm_session.flags &= (uint8_t)~DM_FLAG_WAITING;
    if (dm_session.state == DM_STATE_READY || dm_session.state == DM_STATE_ARMED) {
        dm_session.state = DM_STATE_STOPPED;
        dm_session.fault = fault;
    }
}
