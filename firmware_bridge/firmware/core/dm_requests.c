/* The host's messages, and the device's answers to them. */
#include "dm_on_board.h"
#include "dm_outputs.h"
#include "dm_session.h"

#define DM_MAX_NAME 24

static void greet(const uint8_t *hello) {
    DM_OUTGOING[DM_INFO_VERSION_AT] = DM_VERSION;
    dm_put16(DM_OUTGOING + DM_INFO_NONCE_AT, dm_get16(hello + DM_HELLO_NONCE_AT));
    DM_OUTGOING[DM_INFO_STATE_AT] = dm_session.state;
    DM_OUTGOING[DM_INFO_FAULT_AT] = dm_session.fault;
    DM_OUTGOING[DM_INFO_ACTUATORS_AT] = dm_offer.outputs;
    DM_OUTGOING[DM_INFO_SENSORS_AT] = dm_offer.inputs;
    DM_OUTGOING[DM_INFO_WINDOW_AT] = DM_WINDOW;
    dm_put16(DM_OUTGOING + DM_INFO_OUTPUT_LIMIT_AT, dm_offer.board->output_limit);
    dm_put32(DM_OUTGOING + DM_INFO_MIN_PERIOD_NS_AT, dm_offer.board->min_period_ns);
    dm_put32(DM_OUTGOING + DM_INFO_MAX_PERIOD_NS_AT, dm_offer.board->max_period_ns);
    uint8_t length = 0;
    for (; length < DM_MAX_NAME && dm_offer.board->name[length]; length++) {
        DM_OUTGOING[DM_INFO_NAME_AT + length] = (uint8_t)dm_offer.board->name[length];
    }
    dm_send(DM_INFO, (uint8_t)(DM_INFO_SIZE + length));
}

static void list_abilities(const uint8_t *query) {
    dm_put32(DM_OUTGOING + DM_ABILITIES_SESSION_AT, dm_get32(query + DM_QUERY_SESSION_AT));
    DM_OUTGOING[DM_ABILITIES_ENCODERS_AT] = dm_offer.encoders;
    DM_OUTGOING[DM_ABILITIES_BRIDGES_AT] = dm_offer.bridges;
#ifdef DM_ARITHMETIC
    uint8_t *control = DM_OUTGOING + DM_ABILITIES_LATER_AT;
    control[DM_CONTROL_ABILITIES_ARITHMETIC_AT] = DM_ARITHMETIC;
    dm_put32(control + DM_CONTROL_ABILITIES_ROOM_AT, DM_CONTROL_ROOM);
    dm_put16(control + DM_CONTROL_ABILITIES_OPERATION_NS_AT, (uint16_t)(dm_slowdown * DM_OPERATION_NS));
    dm_put32(control + DM_CONTROL_ABILITIES_WORK_NS_AT, dm_slowdown * DM_WORK_NS);
    dm_put32(control + DM_CONTROL_ABILITIES_WORK_PER_SENSOR_NS_AT, dm_slowdown * DM_WORK_PER_SENSOR_NS);
    dm_send(DM_ABILITIES, DM_ABILITIES_SIZE + DM_CONTROL_ABILITIES_SIZE);
#else
    dm_send(DM_ABILITIES, DM_ABILITIES_SIZE);
#endif
}

static uint8_t check_channels(const uint8_t *word, uint8_t actuators, uint8_t sensors) {
    uint8_t taken = 0, result = DM_RESULT_OK;
    for (; actuators > 0; actuators--, word += 2 * DM_ACTUATOR_WORDS) {
        uint16_t channel = dm_get16(word) % DM_BRIDGE, limit = dm_get16(word + 2), slew = dm_get16(word + 4);
        bool is_bridge = dm_get16(word) >= DM_BRIDGE;
        uint8_t offered = is_bridge ? dm_offer.bridges : dm_offer.outputs;
        if (channel >= offered || (taken & 1u << channel)) return DM_RESULT_BAD_CHANNELS;
        taken |= (uint8_t)(1u << channel);
        uint16_t highest = is_bridge ? DM_FULL_SCALE : dm_offer.board->output_limit;
        if (limit < dm_quantum(is_bridge) || limit > highest || slew == 0) result = DM_RESULT_BAD_LIMITS;
    }
    taken = 0;
    for (uint8_t analog = 0; sensors > 0; sensors--, word += 2) {
        uint16_t channel = dm_get16(word) % DM_ENCODER;
        if (dm_get16(word) >= DM_ENCODER) {
            if (channel >= dm_offer.encoders || (taken & 1u << channel)) return DM_RESULT_BAD_CHANNELS;
            taken |= (uint8_t)(1u << channel);
        } else if (channel >= dm_offer.inputs || analog++ == dm_offer.inputs) {
            return DM_RESULT_BAD_CHANNELS;
        }
    }
    return result;
}

DM_APART static uint8_t configure(const uint8_t *message, uint8_t size) {
    uint32_t id = dm_get32(message + DM_CONFIGURE_SESSION_AT);
    uint32_t period_ns = dm_get32(message + DM_CONFIGURE_PERIOD_NS_AT);
    uint16_t watchdog = dm_get16(message + DM_CONFIGURE_WATCHDOG_AT);
    uint8_t actuators = message[DM_CONFIGURE_ACTUATORS_AT], sensors = message[DM_CONFIGURE_SENSORS_AT];
    const uint8_t *word = message + DM_CONFIGURE_CHANNELS_AT;

    if (dm_session.state != DM_STATE_UNCONFIGURED && id == dm_session.id) { /* a repeat must not undo a stop */
        return dm_session.state == DM_STATE_READY ? DM_RESULT_OK : DM_RESULT_WRONG_SESSION;
    }
    if (dm_session.state == DM_STATE_ARMED) return DM_RESULT_WRONG_STATE;
    if (size != DM_CONFIGURE_SIZE + 2 * (DM_ACTUATOR_WORDS * actuators + sensors) || sensors > DM_MAX_SENSORS) {
        return DM_RESULT_BAD_CHANNELS;
    }
    uint8_t result = check_channels(word, actuators, sensors);
    if (result != DM_RESULT_OK) return result;
    if (watchdog == 0) return DM_RESULT_BAD_LIMITS;
    const dm_abilities *board = dm_offer.board;
    if (period_ns < board->min_period_ns || period_ns > board->max_period_ns) return DM_RESULT_BAD_PERIOD;
    if (period_ns < board->work_ns + sensors * board->work_per_sensor_ns) return DM_RESULT_OVERLOAD;
    if (!board_set_period(period_ns)) return DM_RESULT_BAD_PERIOD;

    dm_ticks_taken = dm_ticks;
    dm_forget_session();
    dm_session.state = DM_STATE_READY;
    dm_session.id = id;
    dm_session.watchdog = watchdog;
    dm_session.actuator_count = actuators;
    dm_session.sensor_count = sensors;
    dm_outputs_configure(word, actuators);
    word += 2 * DM_ACTUATOR_WORDS * actuators;
    for (uint8_t place = 0; place < sensors; place++, word += 2) {
        bool is_encoder = dm_get16(word) >= DM_ENCODER;
        dm_session.sensor_channels[place] = (uint8_t)(*word | (is_encoder ? DM_IS_ENCODER : 0));
        if (is_encoder && board->encoders->start) board->encoders->start(*word);
    }
    return DM_RESULT_OK;
}

static uint8_t arm(const uint8_t *message) {
    uint8_t loaded = message[DM_ARM_LOADED_AT], trigger = message[DM_ARM_TRIGGER_AT];
    uint8_t sensor = trigger >= DM_TRIGGER_ABOVE ? message[DM_ARM_SENSOR_AT] : 0;
    if (dm_session.state == DM_STATE_UNCONFIGURED || dm_get32(message + DM_ARM_SESSION_AT) != dm_session.id ||
        dm_get32(message + DM_ARM_KEY_AT) != DM_ARM_KEY) {
        return DM_RESULT_WRONG_SESSION;
    }
    if (dm_session.state != DM_STATE_READY) {
        return dm_session.state == DM_STATE_ARMED ? DM_RESULT_OK : DM_RESULT_WRONG_STATE;
    }
    if (trigger > DM_TRIGGER_BELOW || (trigger >= DM_TRIGGER_ABOVE && sensor >= dm_session.sensor_count)) {
        return DM_RESULT_BAD_CHANNELS;
    }
    if (board_stop_is_open()) return DM_RESULT_STOP_IS_OPEN;
    for (uint8_t period = 0; period < loaded; period++) {
        if (period >= DM_WINDOW || !dm_session.is_loaded[period]) return DM_RESULT_NOT_LOADED;
    }
    dm_session.trigger = trigger;
    dm_session.trigger_sensor = sensor;
    dm_session.threshold = (int16_t)dm_get16(message + DM_ARM_THRESHOLD_AT);
    dm_session.clear = (int16_t)dm_get16(message + DM_ARM_CLEAR_AT);
    dm_session.priming = dm_get16(message + DM_ARM_PRIMING_AT);
    dm_session.flags |= DM_FLAG_WAITING;
    dm_session.state = DM_STATE_ARMED;
    board_enable_amplifiers(true);
    return DM_RESULT_OK;
}

/* False if the command is malformed. */
static bool store(const uint8_t *message, uint8_t size) {
    uint16_t sequence = dm_get16(message + DM_FORCES_SEQUENCE_AT);
    uint8_t moves = message[DM_FORCES_MOVES_AT], width = dm_session.actuator_count;
    if (dm_session.state != DM_STATE_READY && dm_session.state != DM_STATE_ARMED) return true;
    if (dm_session.is_engaged && dm_is_running()) return true;
    if (dm_session.has_sequence && (int16_t)(sequence - dm_session.sequence) <= 0) return true;

    uint32_t now = dm_is_running() ? dm_session.index : 0;
    uint32_t first = dm_get32(message + DM_FORCES_FIRST_AT);
    int32_t lead = (int32_t)(first - now);
    if (size != DM_FORCES_SIZE + 2 * moves * width || lead > DM_WINDOW - moves) return false;
    dm_session.has_sequence = true;
    dm_session.sequence = sequence;

    uint8_t past = 0;
    dm_session.flags &= (uint8_t)~DM_FLAG_LATE;
    if (lead < 0) {
        dm_session.flags |= DM_FLAG_LATE;
        dm_session.late_commands++;
        if (lead <= -moves) return true; /* a command wholly in the past is no sign of a healthy host */
        past = (uint8_t)-lead;
    }
    dm_session.silent_samples = 0;
    const uint8_t *code = message + DM_FORCES_CODES_AT + 2 * past * width;
    for (uint8_t move = past; move < moves; move++) {
        uint8_t slot = (uint8_t)((uint8_t)first + move) % DM_WINDOW;
        dm_session.is_loaded[slot] = true;
        for (uint8_t place = 0; place < width; place++, code += 2) dm_window[slot][place] = (int16_t)dm_get16(code);
    }
    return true;
}

static void reply(const uint8_t *request, uint8_t session_at, uint8_t result) {
    DM_OUTGOING[DM_REPLY_REQUEST_AT] = request[0];
    dm_put32(DM_OUTGOING + DM_REPLY_SESSION_AT, dm_get32(request + session_at));
    DM_OUTGOING[DM_REPLY_RESULT_AT] = result;
    dm_send(DM_REPLY, DM_REPLY_SIZE);
}

#ifdef DM_ARITHMETIC
static void load(const uint8_t *message, uint8_t size) {
    uint32_t id = dm_get32(message + DM_LOAD_SESSION_AT), offset = dm_get32(message + DM_LOAD_OFFSET_AT);
    bool is_open = dm_session.state == DM_STATE_READY && id == dm_session.id && !dm_session.is_engaged;
    uint8_t count = is_open ? (uint8_t)(size - DM_LOAD_SIZE) : 0;
    dm_put32(DM_OUTGOING + DM_LOADED_SESSION_AT, id);
    dm_put32(DM_OUTGOING + DM_LOADED_HELD_AT, dm_on_board_load(offset, message + DM_LOAD_DESIGN_AT, count));
    dm_send(DM_LOADED, DM_LOADED_SIZE);
}

static uint8_t engage(const uint8_t *message) {
    if (dm_session.state == DM_STATE_UNCONFIGURED || dm_get32(message + DM_ENGAGE_SESSION_AT) != dm_session.id) {
        return DM_RESULT_WRONG_SESSION;
    }
    if (dm_session.state != DM_STATE_READY) return DM_RESULT_WRONG_STATE;
    for (uint8_t place = 0; place < dm_session.sensor_count; place++) {
        if (dm_session.sensor_channels[place] & DM_IS_ENCODER) return DM_RESULT_BAD_CHANNELS;
    }
    uint32_t size = dm_get32(message + DM_ENGAGE_LENGTH_AT), checksum = dm_get32(message + DM_ENGAGE_CHECKSUM_AT);
    uint8_t result = dm_on_board_engage(size, checksum, dm_session.actuator_count, dm_session.sensor_count);
    dm_session.is_engaged |= result == DM_RESULT_OK;
    return result;
}

/* False if it is malformed. A host that is further behind than the watchdog time guards nothing. */
static bool permit(const uint8_t *message, uint8_t size) {
    if (!dm_session.is_engaged || !dm_is_running()) return true;
    uint32_t sample = dm_get32(message + DM_PERMIT_SAMPLE_AT), newer_samples = dm_session.index - 1 - sample;
    if (newer_samples >= dm_session.watchdog || newer_samples >= dm_session.index - dm_session.first_unanswered) {
        return true;
    }
    if (size != DM_PERMIT_SIZE + 4 * dm_session.actuator_count || !dm_on_board_permit(message + DM_PERMIT_CODES_AT)) {
        return false;
    }
    dm_session.first_unanswered = sample + 1;
    dm_session.silent_samples = 0;
    return true;
}
#endif

bool dm_handle_request(const uint8_t *message, uint8_t size) {
    uint8_t type = message[0];
    if (type == DM_FORCES && size >= DM_FORCES_SIZE && (size - DM_FORCES_SIZE) % 2 == 0) {
        return store(message, size);
#ifdef DM_ARITHMETIC
    } else if (type == DM_PERMIT && size >= DM_PERMIT_SIZE && (size - DM_PERMIT_SIZE) % 2 == 0) {
        return permit(message, size);
    } else if (type == DM_LOAD && size >= DM_LOAD_SIZE) {
        load(message, size);
    } else if (type == DM_ENGAGE && size == DM_ENGAGE_SIZE) {
        reply(message, DM_ENGAGE_SESSION_AT, engage(message));
#endif
    } else if (type == DM_DISARM && size == DM_DISARM_SIZE) {
        dm_stop(DM_DEVICE_FAULT_NONE);
        reply(message, DM_DISARM_SESSION_AT, DM_RESULT_OK);
    } else if (type == DM_ARM && size == DM_ARM_SIZE) {
        reply(message, DM_ARM_SESSION_AT, arm(message));
    } else if (type == DM_CONFIGURE && size >= DM_CONFIGURE_SIZE && (size - DM_CONFIGURE_SIZE) % 2 == 0) {
        reply(message, DM_CONFIGURE_SESSION_AT, configure(message, size));
    } else if (type == DM_HELLO && size == DM_HELLO_SIZE) {
        greet(message);
    } else if (type == DM_QUERY && size == DM_QUERY_SIZE) {
        list_abilities(message);
    } else if (type == DM_PROBE && size >= DM_PROBE_SIZE) {
        dm_put32(DM_OUTGOING + DM_ECHO_SAMPLE_AT, dm_get32(message + DM_PROBE_SAMPLE_AT));
        dm_put32(DM_OUTGOING + DM_ECHO_NOW_AT, dm_session.index);
        dm_send(DM_ECHO, DM_ECHO_SIZE);
    } else {
        return false;
    }
    return true;
}
