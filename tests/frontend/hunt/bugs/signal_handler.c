// The timer's handler appends to a log that the main program may be in the middle of appending to.
#include "bug.h"

static volatile int entries[4096], length, ticks;

static void append(int entry) {
  int at = length;
  if (at == 4096) return;
  entries[at] = entry;
  length = at + 1;
}

static void on_tick(int signal) {
  ticks++;
  append(-1);
}

int main(void) {
  sigset_t timer;
  sigemptyset(&timer);
  sigaddset(&timer, SIGALRM);
  signal(SIGALRM, on_tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
  for (int job = 0; job < 4; job++) {
    compute(200000);
    if (IS_FIXED) sigprocmask(SIG_BLOCK, &timer, NULL);
    append(job);
    if (IS_FIXED) sigprocmask(SIG_UNBLOCK, &timer, NULL);
  }
  sigprocmask(SIG_BLOCK, &timer, NULL);
  CHECK(length == 4 + ticks || length == 4096);
}
