/* Counting an encoder's edges in software, for a board with no counter of its own. */
#ifndef DM_QUADRATURE_H
#define DM_QUADRATURE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint16_t count;
    uint8_t phase; /* 0 to 3, as A and B go through 00, 10, 11 and 01 */
    bool has_missed;
} dm_quadrature;

/* Call it whenever either line has changed. It counts up while A leads B. */
static inline __attribute__((always_inline)) void dm_count_edge(volatile dm_quadrature *encoder, bool a, bool b) {
    uint8_t phase = b ? (a ? 2 : 3) : (a ? 1 : 0);
    uint8_t step = (uint8_t)(phase - encoder->phase) & 3;
    encoder->phase = phase;
    if (step == 2) {
        encoder->has_missed = true; /* both lines have changed, which either direction explains */
    } else if (step != 0) {
        encoder->count = (uint16_t)(encoder->count + 2 - step);
    }
}

/* As the `read` of dm_encoders answers. Call it with interrupts off. */
static inline bool dm_take_count(volatile dm_quadrature *encoder, uint16_t *count) {
    bool is_sound = !encoder->has_missed;
    encoder->has_missed = false;
    *count = encoder->count;
    return is_sound;
}

#endif
