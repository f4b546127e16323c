/* The least that runs a controller on a Cortex-M4. It sleeps, and on each waking works one tick on the mailbox. */
#include <stdint.h>

void begin(void);
void tick(const float *input, float *output);

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];
extern void (*constructors_start[])(void), (*constructors_end[])(void);

__attribute__((section(".mailbox"))) float mailbox[2][128];
void *__dso_handle;

void on_reset(void) {
    const uint32_t *from = data_image;
    for (volatile uint32_t *to = data_start; to < bss_end; to++) *to = to < data_end ? *from++ : 0;
    for (void (**constructor)(void) = constructors_start; constructor < constructors_end; constructor++) (*constructor)();
    begin();
    for (;;) {
        __asm__ volatile("wfi" ::: "memory");
        tick(mailbox[0], mailbox[1]);
    }
}

void _fini(void) {}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void);
} vectors = {stack_top, on_reset};
