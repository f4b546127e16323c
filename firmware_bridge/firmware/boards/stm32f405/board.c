/* STM32F405 at 168 MHz from its crystal. With none it runs on its internal 16 MHz oscillator, and its name says so.
 * The pins are in docs/hardware.md. */
/* build
tool_prefix = "arm-none-eabi-"
packages = "gcc-arm-none-eabi"
flags = """-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -ffp-contract=fast -flto
  -ffreestanding -nostdlib -Tlink.ld"""
uart_hz = 84_000_000
least_divisor = 84  # so that the internal oscillator keeps the rate too
arithmetic = "float"
control = { room = 98304, operation_ns = 60, work_ns = 60_000, work_per_sensor_ns = 10_000 }
*/
#include "clock.h"
#include "dm_board.h"
#include "registers.h"

#define ENABLE_PIN 12 /* these three are on port B */
#define STOP_PIN 13
#define TRIGGER_PIN 14
#define FIRST_ADC_INPUT 10 /* PC0 */
#define SENSORS 6
#define OUTPUT_LIMIT 28600 /* the buffered DAC stays 0.2 V from either rail of 3.3 V */
#define ADC_POLLS 2000 /* several times what a conversion takes */
#define FIRST_DUTY_PIN 0 /* these two are on port A */
#define FIRST_DIRECTION_PIN 2
#define FIRST_ENCODER_PIN 6 /* on port A for encoder 0, and on port B for encoder 1 */
#define PWM_COUNTS 1024u    /* 16.4 kHz, or 15.6 kHz with no crystal */
#define WATCH_US 500u       /* between two looks at the stop pin */
#define USART_RUNS (USART_CR1_UE | USART_CR1_TE | USART_CR1_RE | USART_CR1_RXNEIE)

static bool has_crystal;
static volatile bool poll_is_due, is_enabled, was_stopped;
static volatile uint32_t beats_per_tick, beats_left;

static void set_pin(uint32_t port, uint32_t pin, uint32_t mode, uint32_t pull) {
    GPIO_PUPDR(port) = (GPIO_PUPDR(port) & ~(3u << 2 * pin)) | pull << 2 * pin;
    GPIO_MODER(port) = (GPIO_MODER(port) & ~(3u << 2 * pin)) | mode << 2 * pin;
}

static void connect_pin(uint32_t port, uint32_t pin, uint32_t function, uint32_t pull) {
    GPIO_AFR(port, pin) = (GPIO_AFR(port, pin) & ~(15u << pin % 8 * 4)) | function << pin % 8 * 4;
    set_pin(port, pin, MODE_ALTERNATE, pull);
}

static void start_encoder(uint8_t channel) {
    uint32_t timer = channel == 0 ? TIM3 : TIM4, port = channel == 0 ? GPIOA : GPIOB;
    connect_pin(port, FIRST_ENCODER_PIN, TIM3_4_ALTERNATE_FUNCTION, PULL_UP);
    connect_pin(port, FIRST_ENCODER_PIN + 1, TIM3_4_ALTERNATE_FUNCTION, PULL_UP);
    TIM_CCMR1(timer) = TIM_CCMR1_INPUTS(has_crystal ? TIM_FILTER_48_CYCLES : TIM_FILTER_8_CYCLES);
    TIM_SMCR(timer) = TIM_SMCR_ENCODER_ON_BOTH_INPUTS;
    TIM_ARR(timer) = UINT16_MAX;
    TIM_CR1(timer) = TIM_CR1_CEN;
}

static bool read_encoder(uint8_t channel, uint16_t *count) {
    *count = (uint16_t)TIM_CNT(channel == 0 ? TIM3 : TIM4);
    return true; /* the timer does not report a missed edge */
}

static void write_duty(uint8_t channel, uint16_t duty) {
    TIM_CCR(TIM2, channel) = duty / (32768u / PWM_COUNTS);
    TIM_SR(TIM2) = ~TIM_SR_UIF;
}

static bool duty_has_settled(uint8_t channel) {
    (void)channel;
    return TIM_SR(TIM2) & TIM_SR_UIF;
}

static void write_direction(uint8_t channel, bool is_negative) {
    GPIO_BSRR(GPIOA) = BIT(FIRST_DIRECTION_PIN + channel + (is_negative ? 0 : 16));
}

static const dm_encoders encoders = {2, start_encoder, read_encoder};
static const dm_bridges bridges = {2, 11, write_duty, duty_has_settled, write_direction};
static dm_abilities abilities = {
    .name = "stm32f405", .actuators = 2, .sensors = SENSORS, .output_bits = 12, .output_limit = OUTPUT_LIMIT,
    .min_period_ns = 500000u, .max_period_ns = 1000000000u, .encoders = &encoders, .bridges = &bridges,
};

static void on_beat(void) {
    if (--beats_left == 0) {
        beats_left = beats_per_tick;
        dm_ticks++;
        poll_is_due = true;
    }
}

static void on_line(void) {
    /* Reading the status, and then the data, also clears an overrun. */
    while (USART1_SR & (USART_SR_RXNE | USART_SR_ORE)) {
        dm_ring_put(&dm_received, (uint8_t)USART1_DR);
        poll_is_due = true;
    }
    while (!dm_ring_is_empty(&dm_to_send) && (USART1_SR & USART_SR_TXE)) {
        USART1_DR = (uint32_t)dm_ring_take(&dm_to_send);
    }
    USART1_CR1 = dm_ring_is_empty(&dm_to_send) ? USART_RUNS : USART_RUNS | USART_CR1_TXEIE;
}

void board_start_sending(void) { NVIC_ISPR1 = BIT(USART1_IRQ - 32); }

bool board_set_period(uint32_t period_ns) {
    if (period_ns % 125 != 0) return false;
    uint32_t per_125_ns = (has_crystal ? CORE_MHZ : INTERNAL_MHZ) / 8, cycles = period_ns / 125 * per_125_ns;
    SYST_CSR = 0;
    beats_left = beats_per_tick = cycles > SYST_MOST_CYCLES ? per_125_ns : 1;
    SYST_RVR = cycles / beats_per_tick - 1;
    SYST_CVR = 0;
    SYST_CSR = SYST_RUN_WITH_INTERRUPT_ON_CORE_CLOCK;
    return true;
}

int16_t board_read_sensor(uint8_t channel) {
    ADC1_SQR3 = FIRST_ADC_INPUT + channel;
    ADC1_CR2 = ADC_CR2_ADON | ADC_CR2_SWSTART;
    for (uint32_t poll = 0; poll < ADC_POLLS; poll++) {
        if (ADC1_SR & ADC_SR_EOC) return dm_code_from_adc((uint16_t)ADC1_DR, 12);
    }
    return 32767; /* the host takes a converter that never finishes for a stuck sensor */
}

void board_write_actuator(uint8_t channel, int16_t code) {
    uint32_t level = (uint32_t)(2048 + code / 16);
    if (channel == 0) {
        DAC_DHR12R1 = level;
    } else {
        DAC_DHR12R2 = level;
    }
}

void board_enable_amplifiers(bool on) {
    is_enabled = on;
    GPIO_BSRR(GPIOB) = on ? BIT(ENABLE_PIN) : BIT(16 + ENABLE_PIN);
    if (!on) was_stopped = false;
}

bool board_stop_is_open(void) { return was_stopped || (GPIO_IDR(GPIOB) & BIT(STOP_PIN)); }
bool board_trigger_is_active(void) { return !(GPIO_IDR(GPIOB) & BIT(TRIGGER_PIN)); }

static void cut_the_outputs(void) {
    GPIO_BSRR(GPIOB) = BIT(16 + ENABLE_PIN);
    for (uint8_t channel = 0; channel < abilities.actuators; channel++) board_write_actuator(channel, 0);
    for (uint8_t channel = 0; channel < bridges.channels; channel++) write_duty(channel, 0);
}

/* It wakes the loop to feed the watchdog. The stop does not wait for that loop, which may be computing. */
static void on_watch(void) {
    TIM_SR(TIM7) = ~TIM_SR_UIF;
    poll_is_due = true;
    if (is_enabled && board_stop_is_open()) {
        was_stopped = true;
        cut_the_outputs();
    }
}

static void sleep_until_needed(void) {
    __asm__ volatile("cpsid i" ::: "memory");
    /* A masked interrupt still ends the sleep, so a wake-up cannot slip in between. */
    if (!poll_is_due) __asm__ volatile("dsb\n\twfi\n\tnop\n\tnop\n\tnop" ::: "memory");
    __asm__ volatile("cpsie i\n\tisb" ::: "memory");
    poll_is_due = false;
}

static __attribute__((noinline)) void run(void) {
    has_crystal = start_the_crystal();
    if (!has_crystal) {
        abilities.name = "stm32f405" DM_NO_CRYSTAL_MARK;
        dm_slowdown = CORE_MHZ / INTERNAL_MHZ + 1;
    }
    uint32_t bus_mhz = has_crystal ? CORE_MHZ / 2 : INTERNAL_MHZ; /* of APB2, and of the timers on APB1 */
    DBGMCU_CR |= DBGMCU_CR_DBG_SLEEP; /* or a programmer could not connect while the chip sleeps */

    IWDG_KR = IWDG_START;
    IWDG_KR = IWDG_UNLOCK;
    IWDG_RLR = 128; /* 16 ms of the nominal 32 kHz over 4 */

    RCC_AHB1ENR |= RCC_GPIO_A_B_C;
    RCC_APB1ENR |= RCC_DACEN | RCC_TIM2_3_4EN | RCC_TIM7EN;
    RCC_APB2ENR |= RCC_USART1EN | RCC_ADC1EN;
    (void)RCC_APB2ENR; /* a peripheral needs a moment after its clock starts */

    dm_init(&abilities);
    set_pin(GPIOB, ENABLE_PIN, MODE_OUTPUT, PULL_NONE);
    set_pin(GPIOB, STOP_PIN, MODE_INPUT, PULL_UP);
    set_pin(GPIOB, TRIGGER_PIN, MODE_INPUT, PULL_UP);
    set_pin(GPIOA, 4, MODE_ANALOG, PULL_NONE);
    set_pin(GPIOA, 5, MODE_ANALOG, PULL_NONE);
    DAC_CR = DAC_CR_EN1_EN2;

    TIM_PSC(TIM2) = bus_mhz / INTERNAL_MHZ - 1;
    TIM_ARR(TIM2) = PWM_COUNTS - 1;
    TIM_CCMR1(TIM2) = TIM_CCMR1_PRELOADED_PWM;
    TIM_CCER(TIM2) = TIM_CCER_CC1E_CC2E;
    TIM_CR1(TIM2) = TIM_CR1_CEN;
    for (uint32_t channel = 0; channel < bridges.channels; channel++) {
        connect_pin(GPIOA, FIRST_DUTY_PIN + channel, TIM2_ALTERNATE_FUNCTION, PULL_NONE);
        set_pin(GPIOA, FIRST_DIRECTION_PIN + channel, MODE_OUTPUT, PULL_NONE);
    }

    for (uint32_t pin = 0; pin < SENSORS; pin++) {
        set_pin(GPIOC, pin, MODE_ANALOG, PULL_NONE);
        ADC1_SMPR1 |= (has_crystal ? 6u : 3u) << 3 * pin; /* 144 cycles at 21 MHz, or 56 at 8 MHz: 7 us */
    }
    ADC_CCR = has_crystal ? ADC_CCR_APB2_OVER_4 : 0;
    ADC1_CR2 = ADC_CR2_ADON;

    connect_pin(GPIOA, 9, USART1_ALTERNATE_FUNCTION, PULL_NONE);
    connect_pin(GPIOA, 10, USART1_ALTERNATE_FUNCTION, PULL_UP);
    USART1_BRR = has_crystal ? DM_UART_DIVISOR : (INTERNAL_MHZ * 1000000u + DM_BAUD / 2) / DM_BAUD;
    USART1_CR1 = USART_RUNS;

    TIM_ARR(TIM7) = WATCH_US * bus_mhz - 1;
    TIM_DIER(TIM7) = TIM_DIER_UIE;
    TIM_CR1(TIM7) = TIM_CR1_CEN;
    NVIC_ISER1 = BIT(USART1_IRQ - 32) | BIT(TIM7_IRQ - 32);

    for (;;) {
        IWDG_KR = IWDG_FEED;
        dm_poll();
        if (!dm_is_busy()) sleep_until_needed();
    }
}

/* Start-up. The linker script defines these addresses. */

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

void on_reset(void) {
    SCB_VTOR = FLASH_START; /* a boot loader that jumps here leaves its own vectors in place */
    SCB_CPACR |= SCB_CPACR_FPU;
    __asm__ volatile("dsb\n\tisb" ::: "memory");
    const uint32_t *from = data_image;
    for (uint32_t *to = data_start; to < data_end; to++) *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++) *to = 0;
    __asm__ volatile("" ::: "memory"); /* the compiler cannot see that those loops wrote every variable */
    run();
}

static void on_crash(void) {
    cut_the_outputs();
    for (;;) { /* until the watchdog resets the chip */
    }
}

/* Entry n is exception n + 1. Entry 1 is a crystal that has stopped. Every other fault escalates to the hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15 + TIM7_IRQ + 1])(void);
} vectors = {
    stack_top, {on_reset, on_crash, on_crash, [14] = on_beat, [15 + USART1_IRQ] = on_line, [15 + TIM7_IRQ] = on_watch},
};
