// Checks that an mprotect that fails at its second mapping has changed the first.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

int main(void) {
  char* memory = mmap(0, 4 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // This one can never be written.
  mmap(memory + 3 * PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, open("/bin/sh", O_RDONLY), 0);
  if (mprotect(memory, 4 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0 || errno != EACCES) return 1;
  char* code = memory + 2 * PAGE;
  memcpy(code, "\xb8\x2a\0\0\0\xc3", 6);  // mov $42, %eax; ret
  if (((int (*)(void))code)() != 42) return 2;
  puts("ok");
}
