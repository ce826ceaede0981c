// Calls that translated code makes by itself.
#include <sys/stat.h>
#include <sys/time.h>

#include "show.h"

// The flags, %rcx and %r11 after a call, and a register of each other kind.
static void show_state_after(long number, long first, long second, long flags) {
  long result = number, rcx, r11, after, next, rbx = 0x1122334455667788, vector;
  __asm__ volatile(
      "lea -128(%%rsp), %%rsp; movq %%rbx, %%xmm3; push %[flags]; popf; syscall\n"
      "1: pushf; pop %[after]; cld; mov %%r11, %[r11]; lea 1b(%%rip), %[next]; movq %%xmm3, %[vector]\n"
      "lea 128(%%rsp), %%rsp"
      : "+a"(result), "=&c"(rcx), "+b"(rbx), [r11] "=&r"(r11), [after] "=&r"(after), [next] "=&r"(next),
        [vector] "=&r"(vector)
      : "D"(first), "S"(second), "d"(0), [flags] "r"(flags)
      : "r11", "xmm3", "memory", "cc");
  dprintf(1, "%ld: %ld, flags %lx, r11 %lx, rcx %+ld, rbx %lx, xmm3 %lx\n", number, result, after, r11,
          rcx - next, rbx, vector);
}

static int ends[2];
static void feed(int signal) { write(ends[1], "x", 1); }

static long read_under_alarm(int flags) {
  char byte;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = feed, .sa_flags = flags}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
  return read(ends[0], &byte, 1);
}

static void* wait_for_byte(void* unused) {
  char byte;
  return (void*)read(ends[0], &byte, 1);
}

// Unmapping a library's code makes every thread leave the cache, which one that is in a call has done.
static long read_across_unmapping(void) {
  pthread_t thread;
  void* result;
  pthread_create(&thread, NULL, wait_for_byte, NULL);
  usleep(20000);
  madvise((void*)((long)read & -4096), 4096, MADV_DONTNEED);
  feed(0);
  pthread_join(thread, &result);
  return (long)result;
}

int main(void) {
  char* edge = (char*)mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
  munmap(edge, 4096);
  memcpy(edge - 3, "abc", 3);
  struct stat status;
  // The first lap of each is translated as it goes.
  for (int lap = 0; lap < 2; lap++) {
    for (long flags = 0x202; flags <= 0xed7; flags += 0xcd5) {
      show_state_after(SYS_close, -1, 0, flags);
      show_state_after(SYS_stat, (long)"/", (long)&status, flags);
      show_state_after(SYS_stat, (long)"/no/maps", (long)&status, flags);
      show_state_after(SYS_stat, (long)(edge - 3), (long)&status, flags);
      show_state_after(SYS_openat, AT_FDCWD, 0, flags);
      show_state_after(SYS_close + (1L << 32), -1, 0, flags);
    }
  }
  pipe(ends);
  SHOW(read_under_alarm(SA_RESTART));
  SHOW(read_across_unmapping());
}
