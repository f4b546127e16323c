#include "dm_frame.h"

#define CRC_START 0xFFFFu
#define CRC_BYTES 2

/* The polynomial x^16 + x^12 + x^5 + 1, a byte at a time, in shifts that an 8-bit processor does quickly. */
static inline __attribute__((always_inline)) uint16_t crc_add(uint16_t crc, uint8_t byte) {
    uint8_t x = (uint8_t)((crc >> 8) ^ byte);
    x ^= (uint8_t)(x >> 4);
    uint8_t high = (uint8_t)((uint8_t)crc ^ (uint8_t)(x << 4) ^ (uint8_t)(x >> 3));
    uint8_t low = (uint8_t)((uint8_t)(x << 5) ^ x);
    return (uint16_t)((uint16_t)high << 8 | low);
}

static uint8_t finish(dm_parser *parser) {
    if (!parser->begun) return DM_NO_FRAME;
    parser->begun = false;
    if (parser->too_long || parser->left_in_block != 0 || parser->length <= CRC_BYTES) return DM_BAD_FRAME;
    uint8_t size = (uint8_t)(parser->length - CRC_BYTES);
    return dm_get16(parser->body + size) == parser->crc ? size : DM_BAD_FRAME;
}

uint8_t dm_parse(dm_parser *parser, uint8_t byte) {
    if (byte == 0) return finish(parser);
    if (!parser->begun) {
        parser->begun = true;
        parser->too_long = false;
        parser->length = 0;
        parser->left_in_block = (uint8_t)(byte - 1);
        parser->crc = CRC_START;
        return DM_NO_FRAME;
    }
    if (parser->left_in_block == 0) { /* a block's first byte stands for a zero, and gives the block's length */
        parser->left_in_block = byte;
        byte = 0;
    }
    parser->left_in_block--;
    uint8_t length = parser->length;
    if (length == DM_MAX_BODY) {
        parser->too_long = true;
        return DM_NO_FRAME;
    }
    parser->body[length] = byte;
    parser->length = (uint8_t)(length + 1);
    /* The sum runs two bytes behind, because any two may turn out to be the CRC itself. */
    if (length >= CRC_BYTES) parser->crc = crc_add(parser->crc, parser->body[length - CRC_BYTES]);
    return DM_NO_FRAME;
}

uint8_t dm_wrap(uint8_t *frame, uint8_t size) {
    uint8_t *message = frame + DM_MESSAGE_AT;
    uint16_t crc = CRC_START;
    for (uint8_t at = 0; at < size; at++) crc = crc_add(crc, message[at]);
    dm_put16(message + size, crc);

    /* COBS, from the back: each zero becomes the distance to the next. */
    uint8_t length = (uint8_t)(size + DM_FRAME_EXTRA), distance = 0;
    frame[0] = frame[1] = frame[length - 1] = 0;
    for (uint8_t *at = frame + length - 2; at != frame; at--) {
        distance++;
        if (*at == 0) {
            *at = distance;
            distance = 0;
        }
    }
    return length;
}
