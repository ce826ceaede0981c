// Nine tenths of the work in `busy` comes through `often`, and the rest through `seldom`.
#include <stdlib.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) unsigned long scramble(unsigned long value) {
  return (value ^ value >> 7) * 31 + 1;
}

__attribute__((noipa)) void busy(long rounds) {
  for (long i = 0; i < rounds; i++) sink = scramble(sink);
}

__attribute__((noipa)) void often(long rounds) {
  busy(9 * rounds);
  sink++;
}

__attribute__((noipa)) void seldom(long rounds) {
  busy(rounds);
  sink++;
}

int main(int argc, char** argv) {
  const long rounds = argc > 1 ? atol(argv[1]) : 10000;
  for (int i = 0; i < 20; i++) {
    often(rounds);
    seldom(rounds);
  }
  return 0;
}
