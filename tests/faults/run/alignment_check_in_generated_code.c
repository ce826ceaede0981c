// Generated code runs at any address with the alignment-check flag set, and a change to it is seen.
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static const unsigned char kCode[] = {
    0x9c, 0x48, 0x0f, 0xba, 0x2c, 0x24, 0x12, 0x9d,  // pushf; btsq $18, (%rsp); popf
    0x40, 0x88, 0x3d, 0x09, 0x00, 0x00, 0x00,        // mov %dil, the constant below
    0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90,  // nops
    0xb8, 0x00, 0x00, 0x00, 0x00,                    // mov $0, %eax
    0x9c, 0x48, 0x0f, 0xba, 0x34, 0x24, 0x12, 0x9d,  // pushf; btrq $18, (%rsp); popf
    0xc3,
};

int main(void) {
  char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int offset = 0; offset < 8; offset++) {
    int (*echo)(int) = memcpy(page + 65 * offset, kCode, sizeof kCode);
    for (int value = 0; value < 4; value++)
      if (echo(value / 2) != value / 2) errx(1, "wrong at offset %d", offset);
  }
  puts("ok");
}
