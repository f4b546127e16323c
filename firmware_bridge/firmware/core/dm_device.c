/* The device: the protocol and its safety rules, with no hardware, no heap and no floating point. */
#include "dm_board.h"
#include "dm_frame.h"
#include "dm_on_board.h"
#include "dm_outputs.h"

#if DM_ACTUATOR_ROOM > DM_MAX_ACTUATORS
#error "DM_ACTUATOR_ROOM is more than the protocol allows. Give up to 8."
#endif

#define DM_WINDOW 64 /* periods; a power of two */
#define DM_MAX_NAME 24
#define BYTES_PER_POLL 8 /* bounds how long the line can keep a tick waiting */
#define LONGEST_MESSAGE (DM_READING_SIZE + 2 * (DM_MAX_SENSORS + DM_MAX_ACTUATORS + DM_ENCODER_ROOM))
#define IS_ENCODER 0x80 /* in a sensor's channel, as the session keeps it */

typedef struct {
    uint32_t count; /* from the session's first sample */
    uint16_t counter; /* the board's, at the last sample */
} encoder;

dm_ring dm_received, dm_to_send;
volatile uint8_t dm_ticks;
uint8_t dm_slowdown = 1;

static const dm_abilities *board;
static uint8_t outputs, inputs, encoders, bridges; /* as many of the board's channels as there is room for */
static uint8_t ticks_taken;
static dm_parser parser;
static uint8_t frame[LONGEST_MESSAGE + DM_FRAME_EXTRA];
static uint8_t *const answer = frame + DM_MESSAGE_AT;

/* All that a new session starts afresh. */
static struct {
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
    encoder encoders[DM_ENCODER_ROOM];
    bool is_counting, has_missed_an_edge;
    bool is_engaged;          /* the device closes the loop itself */
    uint32_t first_unanswered; /* the sample after that of the newest Permit */
    bool is_loaded[DM_WINDOW];
} session;

static int16_t window[DM_WINDOW][DM_ACTUATOR_ROOM];

static void forget_session(void) {
    uint8_t *bytes = (uint8_t *)&session;
    for (uint16_t at = 0; at < sizeof session; at++) bytes[at] = 0;
#ifdef DM_ARITHMETIC
    dm_on_board_forget();
#endif
}

static bool is_running(void) { return session.state == DM_STATE_ARMED && !(session.flags & DM_FLAG_WAITING); }

static uint8_t least(uint8_t one, uint8_t other) { return one < other ? one : other; }

static void send(uint8_t type, uint8_t size) {
    answer[0] = type;
    dm_ring_put_frame(&dm_to_send, frame, dm_wrap(frame, size));
    board_start_sending();
}

static void stop(uint8_t fault) {
    board_enable_amplifiers(false);
    dm_outputs_zero();
    session.flags &= (uint8_t)~DM_FLAG_WAITING;
    if (session.state == DM_STATE_READY || session.state == DM_STATE_ARMED) {
        session.state = DM_STATE_STOPPED;
        session.fault = fault;
    }
}

/* The sample clock */

static uint32_t read_encoder(uint8_t channel) {
    encoder *each = &session.encoders[channel];
    uint16_t before = each->counter;
    bool is_sound = board->encoders->read(channel, &each->counter);
    if (session.is_counting) {
        each->count += (uint32_t)(int32_t)(int16_t)(each->counter - before);
        session.has_missed_an_edge |= !is_sound;
    }
    return each->count;
}

static bool trigger_fires(const uint8_t *codes) {
    int16_t code = (int16_t)dm_get16(codes + 2 * session.trigger_sensor);
    uint8_t channel = session.sensor_channels[session.trigger_sensor];
    if (channel & IS_ENCODER) {
        code = (int16_t)dm_clip((int32_t)session.encoders[channel - IS_ENCODER].count, DM_FULL_SCALE);
    }
    bool holds, is_clear;
    switch (session.trigger) {
    case DM_TRIGGER_PIN: holds = board_trigger_is_active(); is_clear = !holds; break;
    case DM_TRIGGER_ABOVE: holds = code > session.threshold; is_clear = code <= session.clear; break;
    case DM_TRIGGER_BELOW: holds = code < session.threshold; is_clear = code >= session.clear; break;
    default: return true;
    }
    if (session.clear_samples == session.priming) return holds;
    session.clear_samples = is_clear ? (uint16_t)(session.clear_samples + 1) : 0;
    return false;
}

/* The host sees a stuck sensor sooner, but its Disarm may not get through. */
static bool a_sensor_is_stuck(const uint8_t *code) {
    for (uint8_t place = 0; place < session.sensor_count; place++, code += 2) {
        int16_t reading = (int16_t)dm_get16(code);
        if ((reading > -DM_FULL_SCALE && reading < DM_FULL_SCALE) || (session.sensor_channels[place] & IS_ENCODER)) {
            session.samples_at_range[place] = 0;
        } else if (session.samples_at_range[place]++ == session.watchdog) {
            return true;
        }
    }
    return false;
}

static void begin_hold(const uint8_t *readings) {
    uint8_t slot = session.index % DM_WINDOW;
    session.index++;
    if (session.state != DM_STATE_ARMED) return;
    if (session.silent_samples++ == session.watchdog) {
        stop(DM_DEVICE_FAULT_WATCHDOG);
    } else if (session.has_missed_an_edge) {
        stop(DM_DEVICE_FAULT_ENCODER);
    } else if (session.flags & DM_FLAG_WAITING) {
        return;
    } else if (a_sensor_is_stuck(readings)) {
        stop(DM_DEVICE_FAULT_SENSOR_STUCK);
#ifdef DM_ARITHMETIC
    } else if (session.is_engaged) {
        dm_on_board_hold(readings);
#endif
    } else if (session.is_loaded[slot]) {
        session.is_loaded[slot] = false;
        dm_outputs_drive(window[slot]);
    } else {
        session.underruns++;
        dm_outputs_zero();
    }
}

static void tick(void) {
    uint8_t *code = answer + DM_READING_CODES_AT;
    uint8_t *end = code + 2 * (session.sensor_count + session.actuator_count);
    for (uint8_t place = 0; place < session.sensor_count; place++, code += 2) {
        uint8_t channel = session.sensor_channels[place];
        if (channel & IS_ENCODER) {
            uint32_t count = read_encoder((uint8_t)(channel - IS_ENCODER));
            dm_put16(code, (uint16_t)count);
            dm_put16(end, (uint16_t)(count >> 16));
            end += 2;
        } else {
            dm_put16(code, (uint16_t)board_read_sensor(channel));
        }
    }
    session.is_counting = true;
    for (uint8_t place = 0; place < session.actuator_count; place++, code += 2) {
        dm_put16(code, (uint16_t)dm_outputs[place]);
    }
    if ((session.flags & DM_FLAG_WAITING) && trigger_fires(answer + DM_READING_CODES_AT)) {
        session.flags &= (uint8_t)~DM_FLAG_WAITING;
        session.index = 0;
    }
    dm_put32(answer + DM_READING_SAMPLE_AT, session.index);
    answer[DM_READING_STATE_AT] = session.state;
    answer[DM_READING_FAULT_AT] = session.fault;
    answer[DM_READING_FLAGS_AT] = session.flags;
    dm_put16(answer + DM_READING_UNDERRUNS_AT, session.underruns);
    answer[DM_READING_LATE_COMMANDS_AT] = session.late_commands;
    answer[DM_READING_BAD_FRAMES_AT] = session.bad_frames;
    begin_hold(answer + DM_READING_CODES_AT); /* before the slower work of framing */
    send(DM_READING, (uint8_t)(end - answer));
#ifdef DM_ARITHMETIC
    if (session.is_engaged && is_running()) { /* while the Reading is on its way */
        if (!dm_on_board_compute()) stop(DM_DEVICE_FAULT_ARITHMETIC);
        if (dm_ticks != ticks_taken) stop(DM_DEVICE_FAULT_OVERRUN);
    }
#endif
}

/* Requests */

static void greet(const uint8_t *hello) {
    answer[DM_INFO_VERSION_AT] = DM_VERSION;
    dm_put16(answer + DM_INFO_NONCE_AT, dm_get16(hello + DM_HELLO_NONCE_AT));
    answer[DM_INFO_STATE_AT] = session.state;
    answer[DM_INFO_FAULT_AT] = session.fault;
    answer[DM_INFO_ACTUATORS_AT] = outputs;
    answer[DM_INFO_SENSORS_AT] = inputs;
    answer[DM_INFO_WINDOW_AT] = DM_WINDOW;
    dm_put16(answer + DM_INFO_OUTPUT_LIMIT_AT, board->output_limit);
    dm_put32(answer + DM_INFO_MIN_PERIOD_NS_AT, board->min_period_ns);
    dm_put32(answer + DM_INFO_MAX_PERIOD_NS_AT, board->max_period_ns);
    uint8_t length = 0;
    for (; length < DM_MAX_NAME && board->name[length]; length++) {
        answer[DM_INFO_NAME_AT + length] = (uint8_t)board->name[length];
    }
    send(DM_INFO, (uint8_t)(DM_INFO_SIZE + length));
}

static void list_abilities(const uint8_t *query) {
    dm_put32(answer + DM_ABILITIES_SESSION_AT, dm_get32(query + DM_QUERY_SESSION_AT));
    answer[DM_ABILITIES_ENCODERS_AT] = encoders;
    answer[DM_ABILITIES_BRIDGES_AT] = bridges;
#ifdef DM_ARITHMETIC
    uint8_t *control = answer + DM_ABILITIES_LATER_AT;
    control[DM_CONTROL_ABILITIES_ARITHMETIC_AT] = DM_ARITHMETIC;
    dm_put32(control + DM_CONTROL_ABILITIES_ROOM_AT, DM_CONTROL_ROOM);
    dm_put16(control + DM_CONTROL_ABILITIES_OPERATION_NS_AT, (uint16_t)(dm_slowdown * DM_OPERATION_NS));
    dm_put32(control + DM_CONTROL_ABILITIES_WORK_NS_AT, dm_slowdown * DM_WORK_NS);
    dm_put32(control + DM_CONTROL_ABILITIES_WORK_PER_SENSOR_NS_AT, dm_slowdown * DM_WORK_PER_SENSOR_NS);
    send(DM_ABILITIES, DM_ABILITIES_SIZE + DM_CONTROL_ABILITIES_SIZE);
#else
    send(DM_ABILITIES, DM_ABILITIES_SIZE);
#endif
}

static uint8_t check_channels(const uint8_t *word, uint8_t actuators, uint8_t sensors) {
    uint8_t taken = 0, result = DM_RESULT_OK;
    for (; actuators > 0; actuators--, word += 2 * DM_ACTUATOR_WORDS) {
        uint16_t channel = dm_get16(word) % DM_BRIDGE, limit = dm_get16(word + 2), slew = dm_get16(word + 4);
        bool is_bridge = dm_get16(word) >= DM_BRIDGE;
        if (channel >= (is_bridge ? bridges : outputs) || (taken & 1u << channel)) return DM_RESULT_BAD_CHANNELS;
        taken |= (uint8_t)(1u << channel);
        uint16_t highest = is_bridge ? DM_FULL_SCALE : board->output_limit;
        if (limit < dm_quantum(is_bridge) || limit > highest || slew == 0) result = DM_RESULT_BAD_LIMITS;
    }
    taken = 0;
    for (uint8_t analog = 0; sensors > 0; sensors--, word += 2) {
        uint16_t channel = dm_get16(word) % DM_ENCODER;
        if (dm_get16(word) >= DM_ENCODER) {
            if (channel >= encoders || (taken & 1u << channel)) return DM_RESULT_BAD_CHANNELS;
            taken |= (uint8_t)(1u << channel);
        } else if (channel >= inputs || analog++ == inputs) {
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

    if (session.state != DM_STATE_UNCONFIGURED && id == session.id) { /* a repeat must not undo a stop */
        return session.state == DM_STATE_READY ? DM_RESULT_OK : DM_RESULT_WRONG_SESSION;
    }
    if (session.state == DM_STATE_ARMED) return DM_RESULT_WRONG_STATE;
    if (size != DM_CONFIGURE_SIZE + 2 * (DM_ACTUATOR_WORDS * actuators + sensors) || sensors > DM_MAX_SENSORS) {
        return DM_RESULT_BAD_CHANNELS;
    }
    uint8_t result = check_channels(word, actuators, sensors);
    if (result != DM_RESULT_OK) return result;
    if (watchdog == 0) return DM_RESULT_BAD_LIMITS;
    if (period_ns < board->min_period_ns || period_ns > board->max_period_ns) return DM_RESULT_BAD_PERIOD;
    if (period_ns < board->work_ns + sensors * board->work_per_sensor_ns) return DM_RESULT_OVERLOAD;
    if (!board_set_period(period_ns)) return DM_RESULT_BAD_PERIOD;

    ticks_taken = dm_ticks;
    forget_session();
    session.state = DM_STATE_READY;
    session.id = id;
    session.watchdog = watchdog;
    session.actuator_count = actuators;
    session.sensor_count = sensors;
    dm_outputs_configure(word, actuators);
    word += 2 * DM_ACTUATOR_WORDS * actuators;
    for (uint8_t place = 0; place < sensors; place++, word += 2) {
        bool is_encoder = dm_get16(word) >= DM_ENCODER;
        session.sensor_channels[place] = (uint8_t)(*word | (is_encoder ? IS_ENCODER : 0));
        if (is_encoder && board->encoders->start) board->encoders->start(*word);
    }
    return DM_RESULT_OK;
}

static uint8_t arm(const uint8_t *message) {
    uint8_t loaded = message[DM_ARM_LOADED_AT], trigger = message[DM_ARM_TRIGGER_AT];
    uint8_t sensor = trigger >= DM_TRIGGER_ABOVE ? message[DM_ARM_SENSOR_AT] : 0;
    if (session.state == DM_STATE_UNCONFIGURED || dm_get32(message + DM_ARM_SESSION_AT) != session.id ||
        dm_get32(message + DM_ARM_KEY_AT) != DM_ARM_KEY) {
        return DM_RESULT_WRONG_SESSION;
    }
    if (session.state != DM_STATE_READY) return session.state == DM_STATE_ARMED ? DM_RESULT_OK : DM_RESULT_WRONG_STATE;
    if (trigger > DM_TRIGGER_BELOW || (trigger >= DM_TRIGGER_ABOVE && sensor >= session.sensor_count)) {
        return DM_RESULT_BAD_CHANNELS;
    }
    if (board_stop_is_open()) return DM_RESULT_STOP_IS_OPEN;
    for (uint8_t period = 0; period < loaded; period++) {
        if (period >= DM_WINDOW || !session.is_loaded[period]) return DM_RESULT_NOT_LOADED;
    }
    session.trigger = trigger;
    session.trigger_sensor = sensor;
    session.threshold = (int16_t)dm_get16(message + DM_ARM_THRESHOLD_AT);
    session.clear = (int16_t)dm_get16(message + DM_ARM_CLEAR_AT);
    session.priming = dm_get16(message + DM_ARM_PRIMING_AT);
    session.flags |= DM_FLAG_WAITING;
    session.state = DM_STATE_ARMED;
    board_enable_amplifiers(true);
    return DM_RESULT_OK;
}

/* False if the command is malformed. */
static bool store(const uint8_t *message, uint8_t size) {
    uint16_t sequence = dm_get16(message + DM_FORCES_SEQUENCE_AT);
    uint8_t moves = message[DM_FORCES_MOVES_AT], width = session.actuator_count;
    if (session.state != DM_STATE_READY && session.state != DM_STATE_ARMED) return true;
    if (session.is_engaged && is_running()) return true;
    if (session.has_sequence && (int16_t)(sequence - session.sequence) <= 0) return true;

    uint32_t now = is_running() ? session.index : 0;
    uint32_t first = dm_get32(message + DM_FORCES_FIRST_AT);
    int32_t lead = (int32_t)(first - now);
    if (size != DM_FORCES_SIZE + 2 * moves * width || lead > DM_WINDOW - moves) return false;
    session.has_sequence = true;
    session.sequence = sequence;

    uint8_t past = 0;
    session.flags &= (uint8_t)~DM_FLAG_LATE;
    if (lead < 0) {
        session.flags |= DM_FLAG_LATE;
        session.late_commands++;
        if (lead <= -moves) return true; /* a command wholly in the past is no sign of a healthy host */
        past = (uint8_t)-lead;
    }
    session.silent_samples = 0;
    const uint8_t *code = message + DM_FORCES_CODES_AT + 2 * past * width;
    for (uint8_t move = past; move < moves; move++) {
        uint8_t slot = (uint8_t)((uint8_t)first + move) % DM_WINDOW;
        session.is_loaded[slot] = true;
        for (uint8_t place = 0; place < width; place++, code += 2) window[slot][place] = (int16_t)dm_get16(code);
    }
    return true;
}

static void reply(const uint8_t *request, uint8_t session_at, uint8_t result) {
    answer[DM_REPLY_REQUEST_AT] = request[0];
    dm_put32(answer + DM_REPLY_SESSION_AT, dm_get32(request + session_at));
    answer[DM_REPLY_RESULT_AT] = result;
    send(DM_REPLY, DM_REPLY_SIZE);
}

#ifdef DM_ARITHMETIC
static void load(const uint8_t *message, uint8_t size) {
    uint32_t id = dm_get32(message + DM_LOAD_SESSION_AT), offset = dm_get32(message + DM_LOAD_OFFSET_AT);
    bool is_open = session.state == DM_STATE_READY && id == session.id && !session.is_engaged;
    uint8_t count = is_open ? (uint8_t)(size - DM_LOAD_SIZE) : 0;
    dm_put32(answer + DM_LOADED_SESSION_AT, id);
    dm_put32(answer + DM_LOADED_HELD_AT, dm_on_board_load(offset, message + DM_LOAD_DESIGN_AT, count));
    send(DM_LOADED, DM_LOADED_SIZE);
}

static uint8_t engage(const uint8_t *message) {
    if (session.state == DM_STATE_UNCONFIGURED || dm_get32(message + DM_ENGAGE_SESSION_AT) != session.id) {
        return DM_RESULT_WRONG_SESSION;
    }
    if (session.state != DM_STATE_READY) return DM_RESULT_WRONG_STATE;
    for (uint8_t place = 0; place < session.sensor_count; place++) {
        if (session.sensor_channels[place] & IS_ENCODER) return DM_RESULT_BAD_CHANNELS;
    }
    uint32_t size = dm_get32(message + DM_ENGAGE_LENGTH_AT), checksum = dm_get32(message + DM_ENGAGE_CHECKSUM_AT);
    uint8_t result = dm_on_board_engage(size, checksum, session.actuator_count, session.sensor_count);
    session.is_engaged |= result == DM_RESULT_OK;
    return result;
}

/* False if it is malformed. A host that is further behind than the watchdog time guards nothing. */
static bool permit(const uint8_t *message, uint8_t size) {
    if (!session.is_engaged || !is_running()) return true;
    uint32_t sample = dm_get32(message + DM_PERMIT_SAMPLE_AT), newer_samples = session.index - 1 - sample;
    if (newer_samples >= session.watchdog || newer_samples >= session.index - session.first_unanswered) return true;
    if (size != DM_PERMIT_SIZE + 4 * session.actuator_count || !dm_on_board_permit(message + DM_PERMIT_CODES_AT)) {
        return false;
    }
    session.first_unanswered = sample + 1;
    session.silent_samples = 0;
    return true;
}
#endif

/* False if it is not a host's message of the right size. */
static bool handle(const uint8_t *message, uint8_t size) {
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
        stop(DM_DEVICE_FAULT_NONE);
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
        dm_put32(answer + DM_ECHO_SAMPLE_AT, dm_get32(message + DM_PROBE_SAMPLE_AT));
        dm_put32(answer + DM_ECHO_NOW_AT, session.index);
        send(DM_ECHO, DM_ECHO_SIZE);
    } else {
        return false;
    }
    return true;
}

void dm_init(const dm_abilities *abilities) {
    board = abilities;
    outputs = least(board->actuators, DM_ACTUATOR_ROOM);
    inputs = least(board->sensors, DM_MAX_SENSORS);
    encoders = board->encoders ? least(board->encoders->channels, DM_ENCODER_ROOM) : 0;
    bridges = board->bridges ? least(board->bridges->channels, DM_ACTUATOR_ROOM) : 0;
    parser.begun = false;
    forget_session();
    board_enable_amplifiers(false);
    dm_outputs_init(board, bridges);
}

bool dm_is_busy(void) { return dm_has_reversal || !dm_ring_is_empty(&dm_received); }

void dm_poll(void) {
    uint8_t ticks = (uint8_t)(dm_ticks - ticks_taken);
    ticks_taken = (uint8_t)(ticks_taken + ticks);
    if (session.state == DM_STATE_ARMED) {
        if (board_stop_is_open()) stop(DM_DEVICE_FAULT_EMERGENCY_STOP);
        if (ticks > 1) stop(DM_DEVICE_FAULT_OVERRUN); /* every later force would come a period late */
    }
    if (ticks > 0 && session.state != DM_STATE_UNCONFIGURED) tick();
    if (dm_has_reversal) dm_outputs_finish_reversals();

    for (uint8_t count = 0; count < BYTES_PER_POLL; count++) {
        int16_t byte = dm_ring_take(&dm_received);
        if (byte < 0) break;
        uint8_t size = dm_parse(&parser, (uint8_t)byte);
        if (size == DM_NO_FRAME) continue;
        if (size == DM_BAD_FRAME || !handle(parser.body, size)) session.bad_frames++;
        break;
    }
}
