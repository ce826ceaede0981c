// Checks what a syscall writes to the part of a MAP_GROWSDOWN mapping that it has grown by.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>

enum { PAGE = 4096 };

int main(void) {
  char* top = mmap((void*)0x300000000, PAGE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0);
  long* words = (long*)(top - 2 * PAGE);
  *(volatile long*)words = 0;
  if (getrandom(words, 3 * PAGE, 0) != 3 * PAGE) return 1;
  printf("%lx %lx\nok\n", words[0], words[2 * PAGE / sizeof *words]);
}
