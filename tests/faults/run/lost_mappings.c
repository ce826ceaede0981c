// Checks which pages are gone after a fixed mmap that fails, and after shmdt of a segment that is partly covered.
#define _GNU_SOURCE
#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

enum { PAGE = 4096, HUGE = 2 << 20, ALL = PROT_READ | PROT_WRITE | PROT_EXEC, FIXED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED };

static sigjmp_buf back;
static void on_fault(int signal) { siglongjmp(back, signal); }

static void put_code(char* page) { *page = 0xc3; }

static int runs(char* page) {
  if (sigsetjmp(back, 1)) return 0;
  ((void (*)(void))page)();
  return 1;
}

int main(void) {
  signal(SIGSEGV, on_fault);
  signal(SIGBUS, on_fault);
  char* page = mmap((void*)0x200000000, PAGE, ALL, FIXED, -1, 0);
  put_code(page);
  mprotect(page, PAGE, PROT_READ | PROT_EXEC);
  if (!runs(page)) return 1;
  // No machine has this many huge pages. The kernel finds that out after it has unmapped the page.
  if (mmap(page, (size_t)HUGE << 23, PROT_READ, FIXED | MAP_HUGETLB, -1, 0) != MAP_FAILED) errx(77, "this many huge pages are available");
  if (runs(page) != (msync(page, PAGE, MS_ASYNC) == 0)) return 2;

  const int id = shmget(IPC_PRIVATE, 3 * PAGE, 0600);
  char* segment = shmat(id, 0, 0);
  if (segment == (char*)-1) errx(77, "no System V shared memory");
  shmctl(id, IPC_RMID, 0);
  put_code(mmap(segment + PAGE, PAGE, ALL, FIXED, -1, 0));
  if (shmdt(segment) != 0 || !runs(segment + PAGE)) return 3;
  if (mprotect(segment + 2 * PAGE, PAGE, PROT_READ) == 0) return 4;
  puts("ok");
}
