#include "Dmctrl.h"

extern "C" {
#include "dm_protocol.h"
}

static Stream *line;
static DmctrlBoard board;
static dm_abilities abilities;
static uint32_t periodUs, lastTickUs;

bool dmctrlBegin(Stream &serial, const DmctrlBoard &description) {
    board = description;
    board_enable_amplifiers(false);  // also if the rest is not valid
    if (board.enablePin != DmctrlBoard::NO_PIN) pinMode(board.enablePin, OUTPUT);
    if (board.actuators > DM_ACTUATOR_ROOM || (board.actuators && !board.writeActuator) ||
        board.sensors > DM_MAX_SENSORS || (board.sensors && !board.readSensor) ||
        board.outputBits < 2 || board.outputBits > 16) {
        line = nullptr;
        return false;
    }
    if (board.stopPin != DmctrlBoard::NO_PIN) pinMode(board.stopPin, INPUT_PULLUP);
    if (board.triggerPin != DmctrlBoard::NO_PIN) pinMode(board.triggerPin, INPUT_PULLUP);
    abilities = {"arduino", board.actuators, board.sensors, board.outputBits, DM_FULL_SCALE,
                 500000UL, 4000000000UL, 0, 0};
    dm_init(&abilities);
    line = &serial;
    return true;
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
    // Stream's write waits once its own buffer is full.
    if (dm_ring_is_empty(&dm_to_send)) return;
    for (int room = line->availableForWrite(); room > 0 && !dm_ring_is_empty(&dm_to_send); room--) {
        line->write(uint8_t(dm_ring_take(&dm_to_send)));
    }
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
