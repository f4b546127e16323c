/* What the device does in each period: the trigger, the watchdog, the hold and the Reading. */
#include "dm_on_board.h"
#include "dm_outputs.h"
#include "dm_session.h"

static uint32_t read_encoder(uint8_t channel) {
    dm_encoder_count *encoder = &dm_session.encoders[channel];
    uint16_t before = encoder->counter;
    bool is_sound = dm_offer.board->encoders->read(channel, &encoder->counter);
    if (dm_session.is_counting) {
        encoder->count += (uint32_t)(int32_t)(int16_t)(encoder->counter - before);
        dm_session.has_missed_an_edge |= !is_sound;
    }
    return encoder->count;
}

static bool trigger_fires(const uint8_t *codes) {
    int16_t code = (int16_t)dm_get16(codes + 2 * dm_session.trigger_sensor);
    uint8_t channel = dm_session.sensor_channels[dm_session.trigger_sensor];
    if (channel & DM_IS_ENCODER) {
        code = (int16_t)dm_clip((int32_t)dm_session.encoders[channel - DM_IS_ENCODER].count, DM_FULL_SCALE);
    }
    bool holds, is_clear;
    switch (dm_session.trigger) {
    case DM_TRIGGER_PIN: holds = board_trigger_is_active(); is_clear = !holds; break;
    case DM_TRIGGER_ABOVE: holds = code > dm_session.threshold; is_clear = code <= dm_session.clear; break;
    case DM_TRIGGER_BELOW: holds = code < dm_session.threshold; is_clear = code >= dm_session.clear; break;
    default: return true;
    }
    if (dm_session.clear_samples == dm_session.priming) return holds;
    dm_session.clear_samples = is_clear ? (uint16_t)(dm_session.clear_samples + 1) : 0;
    return false;
}

/* The host sees a stuck sensor sooner, but its Disarm may not get through. */
static bool a_sensor_is_stuck(const uint8_t *code) {
    for (uint8_t place = 0; place < dm_session.sensor_count; place++, code += 2) {
        int16_t reading = (int16_t)dm_get16(code);
        bool is_in_range = reading > -DM_FULL_SCALE && reading < DM_FULL_SCALE;
        if (is_in_range || (dm_session.sensor_channels[place] & DM_IS_ENCODER)) {
            dm_session.samples_at_range[place] = 0;
        } else if (dm_session.samples_at_range[place]++ == dm_session.watchdog) {
            return true;
        }
    }
    return false;
}

static void begin_hold(const uint8_t *readings) {
    uint8_t slot = dm_session.index % DM_WINDOW;
    dm_session.index++;
    if (dm_session.state != DM_STATE_ARMED) return;
    if (dm_session.silent_samples++ == dm_session.watchdog) {
        dm_stop(DM_DEVICE_FAULT_WATCHDOG);
    } else if (dm_session.has_missed_an_edge) {
        dm_stop(DM_DEVICE_FAULT_ENCODER);
    } else if (dm_session.flags & DM_FLAG_WAITING) {
        return;
    } else if (a_sensor_is_stuck(readings)) {
        dm_stop(DM_DEVICE_FAULT_SENSOR_STUCK);
#ifdef DM_ARITHMETIC
    } else if (dm_session.is_engaged) {
        dm_on_board_hold(readings);
#endif
    } else if (dm_session.is_loaded[slot]) {
        dm_session.is_loaded[slot] = false;
        dm_outputs_drive(dm_window[slot]);
    } else {
        dm_session.underruns++;
        dm_outputs_zero();
    }
}

void dm_take_sample(void) {
    uint8_t *code = DM_OUTGOING + DM_READING_CODES_AT;
    uint8_t *end = code + 2 * (dm_session.sensor_count + dm_session.actuator_count);
    for (uint8_t place = 0; place < dm_session.sensor_count; place++, code += 2) {
        uint8_t channel = dm_session.sensor_channels[place];
        if (channel & DM_IS_ENCODER) {
            uint32_t count = read_encoder((uint8_t)(channel - DM_IS_ENCODER));
            dm_put16(code, (uint16_t)count);
            dm_put16(end, (uint16_t)(count >> 16));
            end += 2;
        } else {
            dm_put16(code, (uint16_t)board_read_sensor(channel));
        }
    }
    dm_session.is_counting = true;
    for (uint8_t place = 0; place < dm_session.actuator_count; place++, code += 2) {
        dm_put16(code, (uint16_t)dm_outputs[place]);
    }
    if ((dm_session.flags & DM_FLAG_WAITING) && trigger_fires(DM_OUTGOING + DM_READING_CODES_AT)) {
        dm_session.flags &= (uint8_t)~DM_FLAG_WAITING;
        dm_session.index = 0;
    }
    dm_put32(DM_OUTGOING + DM_READING_SAMPLE_AT, dm_session.index);
    DM_OUTGOING[DM_READING_STATE_AT] = dm_session.state;
    DM_OUTGOING[DM_READING_FAULT_AT] = dm_session.fault;
    DM_OUTGOING[DM_READING_FLAGS_AT] = dm_session.flags;
    dm_put16(DM_OUTGOING + DM_READING_UNDERRUNS_AT, dm_session.underruns);
    DM_OUTGOING[DM_READING_LATE_COMMANDS_AT] = dm_session.late_commands;
    DM_OUTGOING[DM_READING_BAD_FRAMES_AT] = dm_session.bad_frames;
    begin_hold(DM_OUTGOING + DM_READING_CODES_AT); /* before the slower work of framing */
    dm_send(DM_READING, (uint8_t)(end - DM_OUTGOING));
#ifdef DM_ARITHMETIC
    if (dm_session.is_engaged && dm_is_running()) { /* while the Reading is on its way */
        if (!dm_on_board_compute()) dm_stop(DM_DEVICE_FAULT_ARITHMETIC);
        if (dm_ticks != dm_ticks_taken) dm_stop(DM_DEVICE_FAULT_OVERRUN);
    }
#endif
}
