#include "steady_period.h"

#include <math.h>

#include "algebra.h"
#include "dm_frame.h"

static int clip(int value, int bound) { return value > bound ? bound : value < -bound ? -bound : value; }

static bool store(steady *self, const uint8_t *message, int size) {
    if (size < DM_FORCES_SIZE || size == DM_BAD_FRAME || message[0] != DM_FORCES) return false;
    uint16_t sequence = dm_get16(message + DM_FORCES_SEQUENCE_AT);
    int moves = message[DM_FORCES_MOVES_AT], width = self->actuator_count;
    int32_t lead = (int32_t)(dm_get32(message + DM_FORCES_FIRST_AT) - (uint32_t)self->index);
    if ((int16_t)(sequence - self->sequence) <= 0 || size != DM_FORCES_SIZE + 2 * moves * width ||
        lead > SLOTS - moves || lead <= -moves) {
        return false;
    }
    self->sequence = sequence;
    self->late_commands += self->is_late = lead < 0;
    self->silent_samples = 0;
    for (int move = lead < 0 ? -lead : 0; move < moves; move++) {
        int slot = (int)((self->index + lead + move) % SLOTS);
        const uint8_t *code = message + DM_FORCES_CODES_AT + 2 * move * width;
        self->is_loaded[slot] = true;
        for (int at = 0; at < width; at++) self->window[slot][at] = (int16_t)dm_get16(code + 2 * at);
    }
    return true;
}

int steady_receive(steady *self, const char *bytes, int count) {
    dm_parser parser = {0};
    int taken = 0;
    for (int at = 0; at < count; at++) {
        int size = dm_parse(&parser, (uint8_t)bytes[at]);
        if (size != DM_NO_FRAME && !store(self, parser.body, size)) break;
        if (!parser.begun) taken = at + 1;
    }
    return taken;
}

int steady_sample(steady *self, const double *state) {
    double square = dot(self->period_map.rows, state, state);
    if (!(square < self->blown_up) || self->silent_samples >= self->watchdog) return 0;
    uint8_t *message = self->frame + DM_MESSAGE_AT, *code = message + DM_READING_CODES_AT;
    for (int at = 0; at < self->sensor_count; at++, code += 2) {
        const channel *sensor = &self->sensors[at];
        double value = row_times(&self->sensor_map, at, state) + self->noise[at];
        double level = rint((value - sensor->at_zero) / sensor->per_code / sensor->quantum) * sensor->quantum;
        if (!(fabs(level) < sensor->limit)) return 0;
        dm_put16(code, (uint16_t)(int16_t)level);
    }
    for (int at = 0; at < self->actuator_count; at++, code += 2) dm_put16(code, (uint16_t)self->actuators[at].output);
    message[0] = DM_READING;
    dm_put32(message + DM_READING_SAMPLE_AT, (uint32_t)self->index);
    message[DM_READING_STATE_AT] = DM_STATE_ARMED;
    message[DM_READING_FAULT_AT] = DM_DEVICE_FAULT_NONE;
    message[DM_READING_FLAGS_AT] = self->is_late ? DM_FLAG_LATE : 0;
    dm_put16(message + DM_READING_UNDERRUNS_AT, (uint16_t)self->underruns);
    message[DM_READING_LATE_COMMANDS_AT] = (uint8_t)self->late_commands;
    message[DM_READING_BAD_FRAMES_AT] = (uint8_t)self->bad_frames;
    return dm_wrap(self->frame, (uint8_t)(code - message));
}

bool steady_hold(steady *self, double *trace, double *next_state) {
    int slot = (int)(self->index++ % SLOTS), states = self->period_map.rows;
    bool is_loaded = self->is_loaded[slot], is_driven = false;
    self->is_loaded[slot] = false;
    self->silent_samples++;
    self->underruns += !is_loaded;
    for (int at = 0; at < self->actuator_count; at++) {
        channel *each = &self->actuators[at];
        int change = clip(clip(self->window[slot][at], each->limit) - each->level, each->slew), step = each->quantum;
        each->level = is_loaded ? each->level + change : 0;
        each->output = clip((each->level + step / 2) & -step, each->limit & -step);
        trace[states + at] = each->per_code * each->output + each->at_zero;
        each->peak = fmax(each->peak, fabs(trace[states + at]));
        is_driven |= each->output != 0;
    }
    multiply(&self->period_map, trace, next_state);
    return is_driven;
}
