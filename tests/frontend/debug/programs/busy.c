// Threads, signals, calls that block, a large heap and generated code, for a while. It prints the
// addresses of some data and some code. Its argument is how many rounds it makes.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

enum { kWords = 1 << 20 };
static struct {
  unsigned long rounds_done, ticks, sums[4], *heap;
} state;
static long rounds;

static void tick(int number) { state.ticks++; }

static void end_round(long self, unsigned long sum) {
  state.sums[self] = sum;
  __atomic_add_fetch(&state.rounds_done, 1, __ATOMIC_RELAXED);
}

static void* work(void* number) {
  unsigned char* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  unsigned long sum = (unsigned long)number;
  double root = 2;
  for (long round = 0; round < rounds; round++) {
    for (int i = 0; i < 100000; i++) {
      sum = sum * 6364136223846793005 + 1;
      state.heap[sum >> 44] += sum;  // hot
      root = (root + (double)i / root) / 2;
    }
    memcpy(code, "\xb8....\xc3", 6);  // mov $round, %eax; ret
    memcpy(code + 1, &round, 4);
    end_round((long)number, sum + (unsigned long)root + ((int (*)(void))code)());
    if (round % 4 == 0) usleep(100);
  }
  return NULL;
}

int main(int argc, char** argv) {
  rounds = atol(argv[1]);
  state.heap = calloc(kWords, sizeof *state.heap);
  printf("%p %p %p %p\n", (void*)&state, (void*)end_round, (void*)tick, (void*)work);
  fflush(stdout);
  signal(SIGVTALRM, tick);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
  pthread_t threads[2];
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, (void*)(i + 1));
  work(NULL);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
