// A signal handler starts with no AMX tiles, and may use them: the interrupted code gets its own back.
// Skips without AMX.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

enum { kTileData = 18 };

// Palette 1, and one row of 64 bytes in the first tile.
static const _Alignas(64) char kShape[64] = {[0] = 1, [16] = 64, [48] = 1};
static char palette_in_handler = -1;

static void load_tile(int value) {
  char row[64];
  memset(row, value, sizeof row);
  asm volatile("ldtilecfg %0; tileloadd (%1, %2, 1), %%tmm0" : : "m"(kShape), "r"(row), "r"(64L) : "memory");
}

static void use_tiles(int signal) {
  char shape[64];
  asm volatile("sttilecfg %0" : "=m"(shape));
  palette_in_handler = shape[0];
  load_tile(2);
}

int main(void) {
  if (syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, kTileData) != 0) errx(77, "no AMX");
  signal(SIGUSR1, use_tiles);
  load_tile(1);
  raise(SIGUSR1);
  char row[64] = {0};
  asm volatile("tilestored %%tmm0, (%0, %1, 1)" : : "r"(row), "r"(64L) : "memory");
  CHECK(palette_in_handler == 0 && row[0] == 1 && row[63] == 1);
  puts("ok");
}
