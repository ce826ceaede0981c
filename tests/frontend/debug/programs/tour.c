// A little of everything that a debugger shows. Its argument is the library that it opens.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int total;
int cells[12];
char large[200000];
__thread int own = 1;
static pthread_barrier_t all_set;

int square(int x) {
  int result = x * x;  // in square
  return result;
}

int add(int x) {
  total += x;
  return total;
}

char* greet(const char* name) {
  printf("hello, %s\n", name);
  fflush(stdout);
  return strdup(name);
}

void marker(void) {}

static void* helper(void* value) {
  own = (int)(long)value;
  pthread_barrier_wait(&all_set);
  marker();  // in a helper
  pthread_barrier_wait(&all_set);
  return NULL;
}

static void on_signal(int number) { total += 1000 * (number == SIGUSR1); }

int main(int argc, char** argv) {
  int first = square(3);       // first call
  int second = square(first);  // second call
  total = first + second;      // sum
  for (int i = 0; i < 100000; i++) add(1);
  for (int i = 0; i < 12; i++) cells[i] = i + 1;
  large[123456] = 7;  // large write
  first = cells[5];   // reads a cell
  asm volatile("movd %0, %%xmm3; fld1" : : "r"(1234) : "xmm3");
  if (__builtin_cpu_supports("avx2")) asm volatile("vpbroadcastd %xmm3, %ymm4");
  asm volatile("fstp %st");  // registers are set
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);

  pthread_t threads[2];
  pthread_barrier_init(&all_set, NULL, 2);
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, helper, (void*)(20 + i));
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);

  int (*twice)(int) = (int (*)(int))dlsym(dlopen(argv[1], RTLD_NOW), "twice");
  printf("twice is %d\n", twice(21));
  fflush(stdout);
  if (argc > 2) execv(argv[2], argv + 2);
  return 3;
}
