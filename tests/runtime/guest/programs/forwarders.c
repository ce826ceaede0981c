// A jump through a read-only pointer is linked straight to its target, until the pointer may change.
#include "show.h"

typedef long Function(void);
Function forward;
Function* pointers[512] __attribute__((aligned(4096)));
__asm__(".text; forward: endbr64; jmp *pointers(%rip)");

static long one(void) { return 1; }
static long two(void) { return 2; }

static void point_to(Function* function) {
  mprotect(pointers, sizeof pointers, PROT_READ | PROT_WRITE);
  pointers[0] = function;
  mprotect(pointers, sizeof pointers, PROT_READ);
}

static sigjmp_buf escape;
static void on_signal(int signal) { siglongjmp(escape, signal); }

// Often enough to be linked. A signal gives its negative.
static __attribute__((noinline)) long sum(void) {
  const int signal = sigsetjmp(escape, 1);
  if (signal != 0) return -signal;
  long total = 0;
  for (int i = 0; i < 5; i++) total += forward();
  return total;
}

static void after_discarding(void) {
  madvise(pointers, sizeof pointers, MADV_DONTNEED);
  SHOW(sum());
}

static void after_unmapping(void) {
  munmap(pointers, sizeof pointers);
  SHOW(sum());
}

static void after_forbidding(void) {
  mprotect(pointers, sizeof pointers, PROT_NONE);
  SHOW(sum());
}

static void while_writable(void) {
  mprotect(pointers, sizeof pointers, PROT_READ | PROT_WRITE);
  SHOW(sum());
  pointers[0] = one;
  SHOW(sum());
}

static void through_proc(void) {
  Function* function = one;
  pwrite(open("/proc/self/mem", O_RDWR), &function, sizeof function, (long)pointers);
  SHOW(sum());
}

static void in_a_circle(void) {
  point_to(forward);
  ualarm(20000, 0);
  SHOW(sum());
}

int main(void) {
  signal(SIGSEGV, on_signal);
  signal(SIGALRM, on_signal);
  point_to(one);
  SHOW(sum());
  point_to(two);
  SHOW(sum());
  IN_CHILD(after_discarding);
  IN_CHILD(after_unmapping);
  IN_CHILD(after_forbidding);
  IN_CHILD(while_writable);
  IN_CHILD(through_proc);
  IN_CHILD(in_a_circle);
}
