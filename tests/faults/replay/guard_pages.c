// Checks that a guard page loses its contents, and stops a string instruction part of the way.
#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>

enum { PAGE = 4096, GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

static sigjmp_buf back;
static void on_fault(int signal) { siglongjmp(back, signal); }

int main(void) {
  struct utsname system;
  int major = 0, minor = 0;
  uname(&system);
  sscanf(system.release, "%d.%d", &major, &minor);
  if (major * 100 + minor < 613) errx(77, "Linux is older than 6.13");

  char* memory = memset(mmap(0, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 5, 2 * PAGE);
  if (madvise(memory + PAGE, PAGE, GUARD_INSTALL) != 0) return 1;
  signal(SIGSEGV, on_fault);
  if (sigsetjmp(back, 1) == 0) {
    char* to = memory;
    long count = 2 * PAGE;
    asm volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(6) : "memory");
    return 2;
  }
  if (madvise(memory + PAGE, PAGE, GUARD_REMOVE) != 0 || memory[PAGE - 1] != 6 || memory[PAGE] != 0) return 3;
  puts("ok");
}
