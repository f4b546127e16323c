/* An ATmega328P in simavr, behind a few plain functions that avr_chip.py calls through ctypes. */
#include <avr_adc.h>
#include <avr_extint.h>
#include <avr_ioport.h>
#include <avr_uart.h>
#include <sim_avr.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define QUEUE_BYTES 65536
#define STACK_POINTER_AT 0x5D
#define MOST_PIN_CHANGES 65536

/* An encoder on two neighbouring pins of one port, with A on the lower. */
typedef struct {
    char port;
    uint8_t pin, phase;
    int64_t edges_left; /* negative to turn backwards */
    uint32_t cycles_apart;
} shaft;

typedef struct {
    avr_t *avr;
    avr_irq_t *uart_input;
    bool fifo_has_room;
    uint8_t inward[QUEUE_BYTES]; /* a ring, indexed by 16 bits */
    uint16_t inward_in, inward_out;
    uint8_t *outward;
    uint32_t outward_length, outward_room;
    uint32_t bytes_in_frame;
    uint8_t frame_type, awaited_type;
    bool awaited_frame_came;
    uint64_t slept_cycles;
    uint16_t lowest_stack;
    uint64_t frame_began;
    avr_ioport_external_t driven[3]; /* ports B, C and D */
    shaft shafts[2];
    uint64_t *pin_changes; /* each is the cycle times 256, plus port D's levels */
    uint32_t pin_change_count;
    uint8_t port_d;
} chip;

static void fill_fifo(chip *c) {
    while (c->fifo_has_room && c->inward_out != c->inward_in) avr_raise_irq(c->uart_input, c->inward[c->inward_out++]);
}

static void on_room(avr_irq_t *irq, uint32_t value, void *context) {
    (void)irq, (void)value;
    ((chip *)context)->fifo_has_room = true;
    fill_fifo(context);
}

static void on_full(avr_irq_t *irq, uint32_t value, void *context) {
    (void)irq;
    if (value) ((chip *)context)->fifo_has_room = false;
}

static void on_byte(avr_irq_t *irq, uint32_t byte, void *context) {
    (void)irq;
    chip *c = context;
    if (c->outward_length < c->outward_room) c->outward[c->outward_length++] = (uint8_t)byte;
    if (byte == 0) {
        c->awaited_frame_came |= c->bytes_in_frame > 1 && c->frame_type == c->awaited_type;
        c->bytes_in_frame = 0;
    } else if (c->bytes_in_frame++ == 1) { /* the type follows the first byte of COBS */
        c->frame_began = c->avr->cycle;
        c->frame_type = (uint8_t)byte;
    }
}

/* In place of simavr's own, which sleeps in wall-clock time. */
static void on_sleep(avr_t *avr, avr_cycle_count_t cycles) { ((chip *)avr->custom.data)->slept_cycles += cycles; }

static void on_log(avr_t *avr, const int level, const char *format, va_list arguments) {
    (void)avr, (void)level, (void)format, (void)arguments;
}

static avr_irq_t *uart_irq(chip *c, int which) { return avr_io_getirq(c->avr, AVR_IOCTL_UART_GETIRQ('0'), which); }

static void quieten_uart(chip *c) {
    uint32_t flags = 0; /* no printing, and no sleeping while the firmware polls */
    avr_ioctl(c->avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
}

chip *chip_create(uint8_t *flash, uint32_t size, uint32_t hz, uint32_t supply_mv) {
    avr_global_logger_set(on_log);
    chip *c = calloc(1, sizeof *c);
    if (!c || !(c->avr = avr_make_mcu_by_name("atmega328p"))) return NULL;
    avr_init(c->avr);
    avr_loadcode(c->avr, flash, size, 0);
    c->avr->frequency = hz;
    c->avr->vcc = c->avr->avcc = c->avr->aref = supply_mv;
    c->avr->sleep = on_sleep;
    c->avr->custom.data = c;
    c->lowest_stack = c->avr->ramend;
    /* Otherwise simavr looks at a low D2 or D3 on every cycle, though their interrupts are off. */
    avr_extint_set_strict_lvl_trig(c->avr, 0, 0);
    avr_extint_set_strict_lvl_trig(c->avr, 1, 0);
    quieten_uart(c);
    c->uart_input = uart_irq(c, UART_IRQ_INPUT);
    avr_irq_register_notify(uart_irq(c, UART_IRQ_OUTPUT), on_byte, c);
    avr_irq_register_notify(uart_irq(c, UART_IRQ_OUT_XON), on_room, c);
    avr_irq_register_notify(uart_irq(c, UART_IRQ_OUT_XOFF), on_full, c);
    return c;
}

void chip_destroy(chip *c) {
    avr_terminate(c->avr);
    free(c->avr);
    free(c);
}

/* Bytes that do not fit are lost. */
void chip_receive(chip *c, const uint8_t *bytes, uint32_t count) {
    for (; count > 0 && (uint16_t)(c->inward_in + 1) != c->inward_out; count--) c->inward[c->inward_in++] = *bytes++;
    c->fifo_has_room |= uart_irq(c, UART_IRQ_OUT_XOFF)->value == 0;
    fill_fifo(c);
}

/* Run for `cycles`, or until a frame of the type `awaited` has been sent. Returns how many bytes it put in `sent`. */
uint32_t chip_run(chip *c, uint64_t cycles, uint8_t awaited, uint8_t *sent, uint32_t room) {
    avr_t *avr = c->avr;
    c->outward = sent, c->outward_length = 0, c->outward_room = room;
    c->awaited_type = awaited, c->awaited_frame_came = false;
    for (uint64_t end = avr->cycle + cycles; avr->cycle < end && !c->awaited_frame_came;) {
        int state = avr_run(avr);
        if (state != cpu_Running && state != cpu_Sleeping) break;
        uint16_t stack = (uint16_t)(avr->data[STACK_POINTER_AT] | avr->data[STACK_POINTER_AT + 1] << 8);
        if (stack < c->lowest_stack) c->lowest_stack = stack;
    }
    return c->outward_length;
}

void chip_set_analog(chip *c, int input, uint32_t millivolts) {
    avr_raise_irq(avr_io_getirq(c->avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0 + input), millivolts);
}

/* Drive a port's pins in `mask` from outside, which overrides their pull-ups. */
void chip_drive_pins(chip *c, char port, uint8_t mask, uint8_t levels) {
    avr_ioport_external_t *driven = &c->driven[port - 'B'];
    driven->name = port & 0x7F, driven->mask |= mask, driven->value = (driven->value & ~mask & 0xFF) | levels;
    avr_ioctl(c->avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(port), driven);
    avr_irq_t *pins = avr_io_getirq(c->avr, AVR_IOCTL_IOPORT_GETIRQ(port), 0);
    for (int pin = 0; pin < 8; pin++) {
        if (mask >> pin & 1) avr_raise_irq(pins + pin, levels >> pin & 1);
    }
}

static void show_phase(chip *c, const shaft *s) {
    static const uint8_t b_and_a[] = {0, 1, 3, 2};
    chip_drive_pins(c, s->port, (uint8_t)(3 << s->pin), (uint8_t)(b_and_a[s->phase & 3] << s->pin));
}

static avr_cycle_count_t on_edge(avr_t *avr, avr_cycle_count_t when, void *context) {
    shaft *s = context;
    int step = s->edges_left > 0 ? 1 : -1;
    s->phase = (uint8_t)(s->phase + step), s->edges_left -= step;
    show_phase(avr->custom.data, s);
    return s->edges_left ? when + s->cycles_apart : 0;
}

void chip_wire_encoder(chip *c, int encoder, char port, uint8_t pin) {
    c->shafts[encoder].port = port, c->shafts[encoder].pin = pin;
    show_phase(c, &c->shafts[encoder]);
}

/* Add `edges` to those still to come, and spread them all evenly over the next `cycles`. */
void chip_turn(chip *c, int encoder, int64_t edges, uint64_t cycles) {
    shaft *s = &c->shafts[encoder];
    avr_cycle_timer_cancel(c->avr, on_edge, s);
    if ((s->edges_left += edges) == 0) return;
    uint64_t apart = cycles / (uint64_t)llabs(s->edges_left);
    s->cycles_apart = apart ? (uint32_t)apart : 1;
    avr_cycle_timer_register(c->avr, s->cycles_apart, on_edge, s);
}

static void on_pin(avr_irq_t *irq, uint32_t level, void *context) {
    chip *c = context;
    uint8_t levels = (uint8_t)((c->port_d & ~(1u << irq->irq)) | (level & 1) << irq->irq);
    if (levels != c->port_d && c->pin_change_count < MOST_PIN_CHANGES) {
        c->pin_changes[c->pin_change_count++] = c->avr->cycle << 8 | levels;
    }
    c->port_d = levels;
}

/* From now on, note each change of port D's pins in `changes`, as a logic analyser would. */
void chip_watch_port_d(chip *c, uint64_t *changes) {
    c->pin_changes = changes;
    for (int pin = 0; pin < 8; pin++) {
        avr_irq_register_notify(avr_io_getirq(c->avr, AVR_IOCTL_IOPORT_GETIRQ('D'), pin), on_pin, c);
    }
}

uint32_t chip_pin_changes(chip *c) { return c->pin_change_count; }
uint64_t chip_cycles_since_frame(chip *c) { return c->avr->cycle - c->frame_began; }

uint8_t *chip_memory(chip *c) { return c->avr->data; }
uint64_t chip_cycles(chip *c) { return c->avr->cycle; }
uint64_t chip_awake_cycles(chip *c) { return c->avr->cycle - c->slept_cycles; }
uint32_t chip_stack_bytes(chip *c) { return (uint32_t)(c->avr->ramend - c->lowest_stack); }

/* Send the program into an endless loop, as a bug would: `rjmp .` in the last word of flash. */
void chip_hang(chip *c) {
    uint8_t loop[] = {0xFF, 0xCF};
    avr_loadcode(c->avr, loop, sizeof loop, c->avr->flashend - 1);
    c->avr->pc = c->avr->flashend - 1;
    c->avr->state = cpu_Running;
}
