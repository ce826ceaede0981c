// The rarer ways into the kernel and into a new thread.
#include <asm/prctl.h>
#include <execinfo.h>
#include <sched.h>
#include <sys/time.h>
#include <time.h>
#include "show.h"

static volatile int shared;
static char stack[65536];

static int set_shared(void* value) { return shared = (int)(long)value; }

static void shares_memory_only(void) {
  int status = 0;
  const int child = clone(set_shared, stack + sizeof stack, CLONE_VM | SIGCHLD, (void*)5);
  SHOW(waitpid(child, &status, 0) == child);
  SHOW(shared * 100 + WEXITSTATUS(status));
  SHOW(clone(set_shared, stack + sizeof stack, CLONE_THREAD, NULL));
  SHOW(syscall(SYS_clone3, stack, 8));
}

static void* outlive(void* main_thread) {
  pthread_join((pthread_t)main_thread, NULL);
  IN_CHILD(shares_memory_only);
  exit(3);
}

static void main_thread_ends_first(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, outlive, (void*)pthread_self());
  pthread_exit(NULL);
}

static void own_gs(void) {
  static long words[] = {11, 22};
  long value = 0;
  SHOW(syscall(SYS_arch_prctl, ARCH_SET_GS, -1L));
  SHOW(syscall(SYS_arch_prctl, ARCH_SET_GS, words));
  __asm__ volatile("mov %%gs:8, %0" : "=r"(value));
  SHOW(value);
  syscall(SYS_arch_prctl, ARCH_GET_GS, &value);
  SHOW(value == (long)words);
}

static void syscall_registers(void) {
  long result = -1;
  long rcx = 0;
  long after = 0;
  __asm__ volatile("syscall; 1: lea 1b(%%rip), %2" : "+a"(result), "=c"(rcx), "=d"(after) : : "r11");
  SHOW(result);
  SHOW(rcx == after);
}

static volatile int unwound;
static volatile int lost;

static void unwind(int signal) {
  (void)signal;
  void* frames[16];
  // The handler, its trampoline, the code that it interrupted, and at least four callers of that.
  lost += backtrace(frames, 16) < 7;
  unwound++;
}

static void unwinds_through_the_vdso(void) {
  struct timespec now;
  backtrace((void* [1]){}, 1);
  signal(SIGALRM, unwind);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
  while (unwound < 200) clock_gettime(CLOCK_MONOTONIC, &now);
  signal(SIGALRM, SIG_IGN);
  SHOW(lost);
  SHOW(clock_gettime(999, &now));
}

int main(void) {
  IN_CHILD(main_thread_ends_first);
  IN_CHILD(own_gs);
  IN_CHILD(syscall_registers);
  IN_CHILD(unwinds_through_the_vdso);
}
