/* What the sample clock and the host's requests share. For the core only. */
#ifndef DM_SESSION_H
#define DM_SESSION_H

#include "dm_board.h"
#include "dm_frame.h"

#if DM_ACTUATOR_ROOM > DM_MAX_ACTUATORS
#error "DM_ACTUATOR_ROOM is more than the protocol allows. Give up to 8."
#endif

#define DM_WINDOW 64       /* periods; a power of two */
#define DM_IS_ENCODER 0x80 /* in a sensor's channel, as the session keeps it */
#define DM_LONGEST_MESSAGE (DM_READING_SIZE + 2 * (DM_MAX_SENSORS + DM_MAX_ACTUATORS + DM_ENCODER_ROOM))

typedef struct {
    const dm_abilities *board;
    uint8_t outputs, inputs, encoders, bridges; /* as many of the board's channels as there is room for */
} dm_channel_offer;

typedef struct {
    uint32_t count;   /* from the session's first sample */
    uint16_t counter; /* the board's, at the last sample */
} dm_encoder_count;

/* All that a new session starts afresh. */
typedef struct {
    uint8_t state, fault, flags;
    uint32_t id;
    uint32_t index; /* of the next period to begin */
    uint16_t watchdog, silent_samples;
    uint16_t sequence;
    bool has_sequence;
    uint16_t underruns;
    uint8_t late_commands, bad_frames;
    uint8_t trigger, trigger_sensor;
    int16_t threshold, clear;
    uint16_t priming, clear_samples;
    uint8_t actuator_count, sensor_count;
    uint8_t sensor_channels[DM_MAX_SENSORS];
    uint16_t samples_at_range[DM_MAX_SENSORS];
    dm_encoder_count encoders[DM_ENCODER_ROOM];
    bool is_counting, has_missed_an_edge;
    bool is_engaged;          /* the device closes the loop itself */
    uint32_t first_unanswered; /* the sample after that of the newest Permit */
    bool is_loaded[DM_WINDOW];
} dm_session_state;

extern dm_channel_offer dm_offer;
extern dm_session_state dm_session;
extern int16_t dm_window[DM_WINDOW][DM_ACTUATOR_ROOM];
extern uint8_t dm_ticks_taken;

/* A message to the host is written at DM_OUTGOING, and framed in place. */
extern uint8_t dm_outgoing_frame[DM_LONGEST_MESSAGE + DM_FRAME_EXTRA];
#define DM_OUTGOING (dm_outgoing_frame + DM_MESSAGE_AT)
void dm_send(uint8_t type, uint8_t size);

void dm_forget_session(void);
/* Armed, and past its trigger. */
bool dm_is_running(void);
/* The amplifiers go off and the outputs to zero. The first fault is kept. */
void dm_stop(uint8_t fault);

/* Read the sensors, begin the next hold, and send the Reading. */
void dm_take_sample(void);
/* False if it is not a host's message of the right size. */
bool dm_handle_request(const uint8_t *message, uint8_t size);

#endif
