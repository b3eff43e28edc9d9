/* Runs policy_step on an emulated STM32F405, and talks to the host through semihosting. */
#include <stdint.h>
#include <string.h>

#include "policy.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK_VALUE REGISTER(0xE000E018)
#define PAINT 0xDEADBEEFu
#define PAINTED_WORDS 512
enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18 };

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

static int call_host(int operation, uintptr_t a, uintptr_t b, uintptr_t c) {
  const uintptr_t arguments[3] = {a, b, c};
  register int result __asm__("r0") = operation;
  register const uintptr_t *block __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
  return result;
}

static void fault(void) { call_host(EXIT, 0, 0, 0); }

__attribute__((noinline)) static void serve(void) {
  static policy_state state;
  static float input[23], output[6];
  const int in = call_host(OPEN, (uintptr_t) ":tt", 0, 3);
  const int out = call_host(OPEN, (uintptr_t) ":tt", 4, 3);
  output[0] = (float)policy_self_test();
  call_host(WRITE, out, (uintptr_t)output, sizeof(float));
  policy_reset(&state);
  for (;;) {
    for (int left = sizeof input, before; (before = left) > 0;) {
      left = call_host(READ, in, (uintptr_t)input + sizeof input - left, left);
      if (left == before) return; /* the host has gone */
    }
    volatile uint32_t *stack;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (int i = 1; i <= PAINTED_WORDS; i++) stack[-i] = PAINT;
    const uint32_t began = SYSTICK_VALUE;
    policy_step(&state, input, input + 13, output);
    output[4] = (float)((began - SYSTICK_VALUE) & 0xFFFFFF);
    int used = PAINTED_WORDS;
    while (used > 0 && stack[-used] == PAINT) used--;
    output[5] = (float)(4 * used);
    call_host(WRITE, out, (uintptr_t)output, sizeof output);
  }
}

void start(void) {
  REGISTER(0xE000ED88) |= 0xFu << 20; /* switch the floating-point unit on */
  REGISTER(0xE000E014) = 0xFFFFFF;    /* SysTick: count down from here, */
  REGISTER(0xE000E010) = 5;           /* at the processor's clock */
  memcpy(data_start, data_image, data_end - data_start);
  memset(bss_start, 0, bss_end - bss_start);
  serve();
  fault();
}

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {start, fault, fault}};
