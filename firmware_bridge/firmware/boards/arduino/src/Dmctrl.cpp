#include "Dmctrl.h"

extern "C" {
#include "dm_protocol.h"
}

static const uint8_t LONGEST_PIECE = 63;  // bytes; less than a USB packet
static const uint32_t LONGEST_WRITE_US = 300;

static Stream *line;
static bool reportsRoom;
static uint8_t blindPiece;
static uint32_t lastWriteUs;
static DmctrlBoard board;
static dm_abilities abilities;
static uint32_t periodUs, lastTickUs;
static dm_encoders encoders;
static dm_bridges bridges;
static volatile dm_quadrature counters[DM_ENCODER_ROOM];
static uint32_t dutyWrittenUs[DM_ACTUATOR_ROOM];

#ifndef IRAM_ATTR
#define IRAM_ATTR  // an ESP's interrupts must not run from flash
#endif

static void IRAM_ATTR countEdge(uint8_t channel) {
    const int *pins = board.encoderPins[channel];
    dm_count_edge(&counters[channel], digitalRead(pins[0]) == HIGH, digitalRead(pins[1]) == HIGH);
}

static void IRAM_ATTR onEdge0() { countEdge(0); }
static void IRAM_ATTR onEdge1() { countEdge(1); }
static void IRAM_ATTR onEdge2() { countEdge(2); }
static void IRAM_ATTR onEdge3() { countEdge(3); }

// False if a pin has no interrupt, or if the pins were never set.
static bool attachEncoders() {
    static void (*const handlers[DM_ENCODER_ROOM])() = {onEdge0, onEdge1, onEdge2, onEdge3};
    for (uint8_t channel = 0; channel < board.encoders; channel++) {
        if (board.encoderPins[channel][0] == board.encoderPins[channel][1]) return false;
        for (int pin : board.encoderPins[channel]) {
            if (int(digitalPinToInterrupt(pin)) < 0) return false;
            pinMode(pin, INPUT_PULLUP);
        }
        countEdge(channel);
        for (int pin : board.encoderPins[channel]) attachInterrupt(digitalPinToInterrupt(pin), handlers[channel], CHANGE);
    }
    return true;
}

static bool readEncoder(uint8_t channel, uint16_t *count) {
    if (board.readEncoder) {
        *count = board.readEncoder(channel);
        return true;
    }
    noInterrupts();
    bool isSound = dm_take_count(&counters[channel], count);
    interrupts();
    return isSound;
}

static void writeDuty(uint8_t channel, uint16_t duty) {
    board.writeDuty(channel, duty);
    dutyWrittenUs[channel] = micros();
}

static bool dutyHasSettled(uint8_t channel) { return uint32_t(micros() - dutyWrittenUs[channel]) > board.pwmCycleUs; }
static void writeDirection(uint8_t channel, bool isNegative) { digitalWrite(board.directionPins[channel], isNegative); }

static bool bridgesAreValid() {
    if (board.bridges > DM_ACTUATOR_ROOM || board.dutyBits < 1 || board.dutyBits > 15) return false;
    for (uint8_t channel = 0; channel < board.bridges; channel++) {
        if (!board.writeDuty || board.directionPins[channel] < 0) return false;
    }
    return true;
}

bool dmctrlBegin(Stream &serial, const DmctrlBoard &description) {
    board = description;
    board_enable_amplifiers(false);  // also if the rest is not valid
    if (board.enablePin != DmctrlBoard::NO_PIN) pinMode(board.enablePin, OUTPUT);
    if (board.actuators > DM_ACTUATOR_ROOM || (board.actuators && !board.writeActuator) ||
        board.sensors > DM_MAX_SENSORS || (board.sensors && !board.readSensor) ||
        board.outputBits < 2 || board.outputBits > 16 || !bridgesAreValid() ||
        board.encoders > DM_ENCODER_ROOM || !(board.readEncoder || attachEncoders())) {
        line = nullptr;
        return false;
    }
    if (board.stopPin != DmctrlBoard::NO_PIN) pinMode(board.stopPin, INPUT_PULLUP);
    if (board.triggerPin != DmctrlBoard::NO_PIN) pinMode(board.triggerPin, INPUT_PULLUP);
    for (uint8_t channel = 0; channel < board.bridges; channel++) pinMode(board.directionPins[channel], OUTPUT);
    encoders = {board.encoders, nullptr, readEncoder};
    bridges = {board.bridges, uint8_t(board.dutyBits + 1), writeDuty, dutyHasSettled, writeDirection};
    abilities = {"arduino", board.actuators, board.sensors, board.outputBits, DM_FULL_SCALE,
                 500000UL, 4000000000UL, 0, 0, &encoders, &bridges};
    dm_init(&abilities);
    line = &serial;
    reportsRoom = false;
    blindPiece = 1;
    return true;
}

// A SAMD's USB port always reports room, and its write then waits up to 70 ms for the last packet to be fetched.
static bool usbIsBusy() {
#if defined(ARDUINO_ARCH_SAMD) && defined(USBCON) && defined(SERIAL_PORT_USBVIRTUAL) && !defined(USE_TINYUSB)
    const uint8_t BULK_IN = 3;
    if (line != &SERIAL_PORT_USBVIRTUAL) return false;
    for (auto &endpoint : USB->DEVICE.DeviceEndpoint) {
        if (endpoint.EPCFG.bit.EPTYPE1 == BULK_IN && endpoint.EPSTATUS.bit.BK1RDY) return true;
    }
#endif
    return false;
}

// Where availableForWrite() is not implemented it gives 0, and write may wait for each byte or for each call.
// So the pieces grow only while they take little time, and none is begun that would keep a tick waiting.
static uint8_t blindRoom() {
    uint32_t needed = lastWriteUs < periodUs / 4 ? lastWriteUs : periodUs / 4;
    return periodUs != 0 && uint32_t(micros() - lastTickUs) + needed >= periodUs ? 0 : blindPiece;
}

static void sendPiece() {
    if (dm_ring_is_empty(&dm_to_send) || usbIsBusy()) return;
    int room = line->availableForWrite();
    reportsRoom |= room > 0;
    if (!reportsRoom) room = blindRoom();
    uint8_t piece[LONGEST_PIECE], length = 0;
    while (length < room && length < LONGEST_PIECE && !dm_ring_is_empty(&dm_to_send)) {
        piece[length++] = uint8_t(dm_ring_take(&dm_to_send));
    }
    if (length == 0) return;
    uint32_t began = micros();
    line->write(piece, length);  // in one call, which over USB is one packet
    lastWriteUs = micros() - began;
    if (lastWriteUs > LONGEST_WRITE_US) {
        blindPiece = uint8_t((length + 1) / 2);
    } else if (lastWriteUs <= LONGEST_WRITE_US / 2 && length == blindPiece && length < LONGEST_PIECE) {
        blindPiece++;
    }
}

void dmctrlPoll() {
    if (!line) return;
    for (uint8_t ticks = 0; periodUs != 0 && uint32_t(micros() - lastTickUs) >= periodUs && ticks < UINT8_MAX; ticks++) {
        lastTickUs += periodUs;
        dm_ticks = uint8_t(dm_ticks + 1);
    }
    // A few bytes at a time, so that a flood can neither delay a tick nor overflow the ring.
    for (uint8_t room = dm_ring_is_empty(&dm_received) ? 8 : 0; room > 0; room--) {
        int byte = line->read();
        if (byte < 0) break;
        dm_ring_put(&dm_received, uint8_t(byte));
    }
    dm_poll();
    sendPiece();
}

void board_start_sending() {}

bool board_set_period(uint32_t periodNs) {
    if (periodNs % 1000 != 0) return false;
    periodUs = periodNs / 1000;
    lastTickUs = micros();
    return true;
}

int16_t board_read_sensor(uint8_t channel) { return board.readSensor(channel); }
void board_write_actuator(uint8_t channel, int16_t code) { board.writeActuator(channel, code); }

void board_enable_amplifiers(bool on) {
    if (board.enablePin != DmctrlBoard::NO_PIN) digitalWrite(board.enablePin, on ? HIGH : LOW);
}

bool board_stop_is_open() { return board.stopPin != DmctrlBoard::NO_PIN && digitalRead(board.stopPin) == HIGH; }
bool board_trigger_is_active() { return board.triggerPin != DmctrlBoard::NO_PIN && digitalRead(board.triggerPin) == LOW; }
