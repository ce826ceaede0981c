// The program of the stored traces: no libc, so that they are small, and some of everything that a stream
// can hold. Built with: gcc -Os -s -static -nostdlib -fno-stack-protector -Wl,-z,noseparate-code
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

static long call(long number, long a, long b, long c, long d, long e) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
}

static void show(char tag, unsigned long value) {
  char line[19] = {tag, ' '};
  for (int i = 0; i < 16; i++) line[2 + i] = "0123456789abcdef"[value >> (60 - 4 * i) & 15];
  line[18] = '\n';
  call(SYS_write, 1, (long)line, sizeof line, 0, 0);
}

static volatile long laps, ticks, stop;
static void on_signal(int signal, siginfo_t *info, void *context) {
  if (signal == SIGSEGV) call(SYS_mprotect, (long)info->si_addr, 4096, PROT_READ | PROT_WRITE, 0, 0);
  ticks++;
}

void racer(void) {
  while (!stop) laps = laps + 1;
  stop = 2;
  call(SYS_exit, 0, 0, 0, 0, 0);
}

void restorer(void);
void spawn(long flags, void *stack);
__asm__("restorer: mov $15, %eax; syscall\n"
        "spawn: mov $56, %eax; syscall; test %eax, %eax; jnz 1f; call racer; 1: ret\n"
        ".globl _start; _start: mov %rsp, %rdi; call begin");

void begin(long *stack) {
  if (stack[0] == 2) {
    call(SYS_write, 2, (long)"to stderr\n", 10, 0, 0);
    call(SYS_exit_group, 7, 0, 0, 0, 0);
  }
  long action[4] = {(long)on_signal, SA_SIGINFO | SA_RESTART | 0x4000000, (long)restorer, 0}, word;
  call(SYS_rt_sigaction, SIGALRM, (long)action, 0, 8, 0);
  call(SYS_rt_sigaction, SIGSEGV, (long)action, 0, 8, 0);
  call(SYS_prctl, 15, (long)"renamed", 0, 0, 0);
  call(SYS_getrandom, (long)&word, 8, 0, 0, 0);
  show('r', word);
  show('t', __builtin_ia32_rdtsc());

  volatile long *page = (long *)call(SYS_mmap, 0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  *page = word;
  page = (long *)call(SYS_mremap, (long)page, 4096, 1 << 20, MREMAP_MAYMOVE, 0);
  show('m', *page);
  call(SYS_madvise, (long)page, 4096, MADV_DONTNEED, 0, 0);
  show('d', *page);

  struct itimerval timer = {{0, 1000}, {0, 1000}}, off = {};
  spawn(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, (char *)page + (1 << 20));
  call(SYS_setitimer, ITIMER_REAL, (long)&timer, 0, 0, 0);
  double sum = 0;
  for (; ticks < 6; sum += 0.5) laps = laps + 1;
  call(SYS_setitimer, ITIMER_REAL, (long)&off, 0, 0, 0);
  for (stop = 1; stop != 2;) call(SYS_sched_yield, 0, 0, 0, 0, 0);
  show('l', laps);
  show('v', (long)sum);

  long fd = call(SYS_memfd_create, (long)"shared", 0, 0, 0, 0);
  call(SYS_ftruncate, fd, 4096, 0, 0, 0);
  volatile long *shared = (long *)call(SYS_mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
  if (call(SYS_fork, 0, 0, 0, 0, 0) == 0) {
    show('c', *shared = ~word);
    call(SYS_exit, 0, 0, 0, 0, 0);
  }
  call(SYS_wait4, -1, 0, 0, 0, 0);
  show('s', *shared);
  call(SYS_munmap, (long)shared, 4096, 0, 0, 0);
  call(SYS_execve, stack[1], (long)(char *[]){"tour", "again", 0}, 0, 0, 0);
}
