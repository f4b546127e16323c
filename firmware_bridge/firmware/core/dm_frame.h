/* Frames: 0x00, COBS(type, fields, CRC-16/IBM-3740), 0x00. */
#ifndef DM_FRAME_H
#define DM_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#include "dm_protocol.h"

/* It decodes and checks each byte as it comes, so that the end of a frame does not delay a tick. */
typedef struct {
    uint8_t length, left_in_block;
    bool begun, too_long;
    uint16_t crc;
    uint8_t body[DM_MAX_BODY];
} dm_parser;

#define DM_NO_FRAME 0
#define DM_BAD_FRAME 255

/* DM_NO_FRAME, DM_BAD_FRAME, or the size of the message that is now in `body`. A zeroed parser is ready. */
uint8_t dm_parse(dm_parser *parser, uint8_t byte);

#define DM_MESSAGE_AT 2   /* where a message goes in the buffer for dm_wrap */
#define DM_FRAME_EXTRA 5  /* two delimiters, the COBS byte and the CRC */

/* Turn the message of `size` bytes at frame + DM_MESSAGE_AT into a frame, in place. Returns its length. */
uint8_t dm_wrap(uint8_t *frame, uint8_t size);

static inline uint16_t dm_get16(const uint8_t *at) { return (uint16_t)(at[0] | (uint16_t)at[1] << 8); }
static inline uint32_t dm_get32(const uint8_t *at) { return dm_get16(at) | (uint32_t)dm_get16(at + 2) << 16; }

static inline void dm_put16(uint8_t *at, uint16_t value) {
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value >> 8);
}

static inline void dm_put32(uint8_t *at, uint32_t value) {
    dm_put16(at, (uint16_t)value);
    dm_put16(at + 2, (uint16_t)(value >> 16));
}

#endif
