// Threads add to counters of their CPUs with no lock, in critical sections long enough to be preempted. No addition
// is lost, and each thread is told a CPU that it may run on.
// not under: hermetic replay
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { THREADS = 12, ADDITIONS = 20000 };

static long counters[CPU_SETSIZE][8];
static __thread struct rseq own __attribute__((aligned(32))) = {.cpu_id = -1};

// Returns 0 if it was aborted.
int add(struct rseq* area, long (*counters)[8]);
__asm__(
    ".data; .balign 32; descriptor: .long 0, 0; .quad 1f, 2f - 1f, 3f; .text\n"
    "add: lea descriptor(%rip), %rax; mov %rax, 8(%rdi)\n"
    "1: mov 4(%rdi), %eax; shl $6, %eax; mov (%rsi, %rax), %rdx; mov $300, %ecx; 4: dec %ecx; jnz 4b\n"
    "   inc %rdx; mov %rdx, (%rsi, %rax)\n"
    "2: mov $1, %eax; ret\n"
    "   .long 0x53053053; 3: xor %eax, %eax; ret");

static void* adder(void* unused) {
  struct rseq* area = (struct rseq*)((char*)__builtin_thread_pointer() + __rseq_offset);
  if (__rseq_size == 0 && syscall(SYS_rseq, area = &own, 32, 0, RSEQ_SIG) != 0) err(1, "rseq");
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int done = 0; done < ADDITIONS; done += add(area, counters)) {
    if (!CPU_ISSET(*(volatile unsigned*)&area->cpu_id, &allowed)) errx(1, "CPU %u", area->cpu_id);
  }
  return unused;
}

int main(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, adder, NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  long sum = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) sum += counters[cpu][0];
  if (sum != THREADS * ADDITIONS) errx(1, "%ld additions", sum);
  puts("ok");
}
