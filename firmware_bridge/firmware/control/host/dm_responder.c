#define _POSIX_C_SOURCE 199309L
#include "dm_responder.h"

#include <math.h>

#include "dm_frame.h"

#ifdef _WIN32
#include <windows.h>

static long long now_ns(void) {
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return (long long)(1e9 * (double)count.QuadPart / (double)rate.QuadPart);
}
#else
#include <time.h>

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1000000000LL * now.tv_sec + now.tv_nsec;
}
#endif

int dm_parser_size(void) { return (int)sizeof(dm_parser); }

/* The size of the only frame, if it is sound and the bytes end with it. */
static int lone_message(dm_parser *parser, const char *bytes, int count) {
    int frames = 0, size = DM_NO_FRAME;
    for (int at = 0; at < count; at++) frames += (size = dm_parse(parser, (uint8_t)bytes[at])) != DM_NO_FRAME;
    return frames == 1 && size != DM_BAD_FRAME ? size : 0;
}

/* The product is rounded, as it is in the log's value, so that a rerun sees the very same number. */
static double value(const dm_calibration *calibration, int channel, int code) {
    volatile double product = calibration->per_code[channel] * code;
    return product + calibration->at_zero[channel];
}

static bool decode(dm_responder *self, const uint8_t *message, int size, uint32_t index) {
    int sensors = self->loop->observer->sensors, width = self->loop->observer->actuators;
    if (size != DM_READING_SIZE + 2 * (sensors + width) || message[0] != DM_READING ||
        message[DM_READING_STATE_AT] != DM_STATE_ARMED || (message[DM_READING_FLAGS_AT] & DM_FLAG_WAITING) ||
        dm_get32(message + DM_READING_SAMPLE_AT) != index) {
        return false;
    }
    const uint8_t *word = message + DM_READING_CODES_AT;
    for (int at = 0; at < sensors; at++, word += 2) {
        int16_t code = (int16_t)dm_get16(word);
        self->loop->readings[at] = value(&self->sensors, at, code);
        if (fabs((double)code) >= self->tops[at] || fabs(self->loop->readings[at]) > self->trips[at]) return false;
    }
    for (int at = 0; at < width; at++, word += 2) self->loop->applied[at] = value(&self->actuators, at, (int16_t)dm_get16(word));
    return true;
}

static int encode(dm_responder *self, const double *forces, uint32_t first, int moves, uint16_t sequence) {
    int width = self->loop->law->actuators;
    uint8_t *message = self->frame + DM_MESSAGE_AT, *word = message + DM_FORCES_CODES_AT;
    message[0] = DM_FORCES;
    dm_put16(message + DM_FORCES_SEQUENCE_AT, sequence);
    dm_put32(message + DM_FORCES_FIRST_AT, first);
    message[DM_FORCES_MOVES_AT] = (uint8_t)moves;
    for (int move = 0; move < moves; move++) {
        for (int at = 0; at < width; at++, word += 2) {
            double code = rint((*forces++ - self->actuators.at_zero[at]) / self->actuators.per_code[at]);
            dm_put16(word, (uint16_t)(int16_t)dm_clip(code, -self->limits[at], self->limits[at]));
        }
    }
    return dm_wrap(self->frame, (uint8_t)(word - message));
}

int dm_respond(dm_responder *self, uint32_t index, int row, int moves, uint16_t sequence) {
    dm_loop *loop = self->loop;
    if (loop->progress != DM_WAITING) return 0;
    long long began = now_ns();
    dm_tick(loop, row);
    self->compute_ns = now_ns() - began;
    if (loop->progress != DM_COMMANDED) return 0;
    const double *forces = loop->sent + (row + loop->law->delay + 1) * loop->law->actuators;
    return encode(self, forces, index + (uint32_t)loop->law->delay, moves, sequence);
}

int dm_hear(dm_responder *self, const char *bytes, int count, uint32_t index, int row, uint16_t sequence) {
    dm_parser *parser = self->parser;
    int size = lone_message(parser, bytes, count);
    if (self->loop->progress != DM_WAITING || !decode(self, parser->body, size, index)) return 0;
    return dm_respond(self, index, row, self->loop->moves, sequence);
}
