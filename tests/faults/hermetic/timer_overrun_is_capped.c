// A timer that has missed more expirations than an int can hold reports INT_MAX.
#define _GNU_SOURCE
#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

int main(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGALRM);
  sigprocmask(SIG_BLOCK, &set, NULL);
  timer_t timer;
  CHECK(timer_create(CLOCK_REALTIME, NULL, &timer) == 0);
  struct itimerspec long_ago = {.it_interval.tv_nsec = 1, .it_value.tv_sec = time(NULL) - 10};
  CHECK(timer_settime(timer, TIMER_ABSTIME, &long_ago, NULL) == 0);
  siginfo_t info;
  CHECK(sigwaitinfo(&set, &info) == SIGALRM && info.si_overrun == INT_MAX);
  puts("ok");
}
