// Two threads add to one counter without a lock, while a timer's handler notes how far they are.
#include <sys/time.h>

#include "show.h"

enum { kRounds = 5000000 };
static volatile unsigned long counter, seen;

static void note(int signal) { seen = seen * 31 + counter; }

static void* add(void* unused) {
  for (int i = 0; i < kRounds; i++) counter = counter + 1;
  return NULL;
}

int main(void) {
  signal(SIGALRM, note);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 777}, {0, 777}}, NULL);
  pthread_t other;
  pthread_create(&other, NULL, add, NULL);
  add(NULL);
  pthread_join(other, NULL);
  printf("%lu %lx: %s\n", counter, seen, counter < 2 * kRounds ? "updates were lost" : "all there");
}
