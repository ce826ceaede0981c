// Two threads work for three seconds of CPU time, while the first waits in a call.
#include <pthread.h>
#include <time.h>

unsigned long sums[4096], rounds;

static void* work(void* unused) {
  while (clock() < 3 * CLOCKS_PER_SEC) {
    for (int i = 0; i < 100000; i++) sums[i % 4096] += sums[(i + 7) % 4096] * 3 + i;
    rounds++;  // ends a round
  }
  return unused;
}

int main(void) {
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, NULL);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
