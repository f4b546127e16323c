/* A byte queue between one interrupt and the main loop. Each end writes its own one-byte index, so it needs no lock. */
#ifndef DM_RING_H
#define DM_RING_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    volatile uint8_t in, out;
    volatile uint8_t bytes[256];
} dm_ring;

#define DM_RING_INLINE static inline __attribute__((always_inline)) /* a call would make an interrupt save more */

DM_RING_INLINE bool dm_ring_is_empty(const dm_ring *ring) { return ring->in == ring->out; }

/* Drops the byte if the ring is full. The frame's CRC then fails. */
DM_RING_INLINE void dm_ring_put(dm_ring *ring, uint8_t byte) {
    uint8_t in = ring->in;
    ring->bytes[in++] = byte;
    if (in != ring->out) ring->in = in;
}

/* -1 if the ring is empty. */
DM_RING_INLINE int16_t dm_ring_take(dm_ring *ring) {
    uint8_t out = ring->out;
    if (out == ring->in) return -1;
    uint8_t byte = ring->bytes[out++];
    ring->out = out;
    return byte;
}

/* All of the frame, or none of it. */
DM_RING_INLINE void dm_ring_put_frame(dm_ring *ring, const uint8_t *frame, uint8_t length) {
    uint8_t in = ring->in;
    if ((uint8_t)(ring->out - in - 1) < length) return;
    while (length--) ring->bytes[in++] = *frame++;
    ring->in = in;
}

#endif
