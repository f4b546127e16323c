/* From the line's bytes to a command's frame, for a sample about which there is nothing to decide. */
#ifndef DM_RESPONDER_H
#define DM_RESPONDER_H

#include <stdint.h>

#include "dm_tick.h"

/* value = per_code * code + at_zero */
typedef struct {
    const double *per_code, *at_zero;
} dm_calibration;

typedef struct {
    dm_loop *loop;
    dm_calibration sensors, actuators;
    const double *tops, *limits; /* in codes: where each sensor is at its range, and each actuator's limit */
    const double *trips;         /* in each sensor's unit */
    void *parser;                /* dm_parser_size() bytes, zeroed */
    uint8_t *frame;              /* the command's */
    long long compute_ns;        /* from the decoded sample to the finished command */
} dm_responder;

int dm_parser_size(void);
/* For the sample `index` in the loop's readings: tick with that `row`, and frame the command's first so many `moves`.
 * It returns the frame's length, or 0 if the tick has made no command. */
int dm_respond(dm_responder *responder, uint32_t index, int row, int moves, uint16_t sequence);
/* The same with the whole command, if the one message that these bytes complete is that sample's Reading, from an armed
 * device and with no sensor at its range or past its trip level. */
int dm_hear(dm_responder *responder, const char *bytes, int count, uint32_t index, int row, uint16_t sequence);

#endif
