// Checks that an mremap over several mappings keeps the protection of each, also when it fails at a later one.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, SYS_MSEAL = 462 };

static char* map(int pages) {
  return mmap(0, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// Data, code, shared data and data.
static char* mixture(void) {
  char* memory = map(4);
  mmap(memory + 2 * PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  memory[0] = 1;
  memcpy(memory + PAGE, "\xb8\x28\0\0\0\xc3", 6);  // mov $40, %eax; ret
  memory[2 * PAGE] = 1;
  mprotect(memory + PAGE, PAGE, PROT_READ | PROT_EXEC);
  return memory;
}

static int works(char* memory) { return memory[0] + ((int (*)(void))(memory + PAGE))() + memory[2 * PAGE] == 42; }

int main(void) {
  char* shrunk = mixture();
  if (mremap(shrunk, 4 * PAGE, 3 * PAGE, 0) != shrunk || !works(shrunk)) return 1;

  char* target = map(4);
  // Only from Linux 6.17.
  if (mremap(mixture(), 4 * PAGE, 4 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target) {
    if (!works(target)) return 2;
    char* sealed = mixture();
    target = map(4);
    if (syscall(SYS_MSEAL, sealed + 3 * PAGE, PAGE, 0) == 0 &&
        (mremap(sealed, 4 * PAGE, 4 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) != MAP_FAILED ||
         (msync(sealed, PAGE, MS_ASYNC) != 0 && !works(target))))
      return 3;
  }
  puts("ok");
}
