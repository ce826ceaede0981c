#include "cases.h"

static volatile long counter, ticks, counter_at_ticks;
static void on_tick(int signal) {
  ticks++;
  counter_at_ticks ^= counter;
}

static void *increment(void *laps) {
  for (long i = 0; i < (long)laps; i++) counter = counter + 1;
  return NULL;
}

static void race_under_a_timer(void) {
  void *laps = (void *)(getenv("LAPS") ? atol(getenv("LAPS")) : 30000000);
  signal(SIGALRM, on_tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
  pthread_t other = start(increment, laps);
  increment(laps);
  pthread_join(other, NULL);
  printf("%ld %ld %lx\n", counter, ticks, counter_at_ticks);
}

static int channel[2];
static volatile long received;
static void *receive(void *unused) {
  CHECK(readv(channel[0], &(struct iovec){(void *)&received, sizeof received}, 1) == sizeof received);
  return NULL;
}

// The kernel fills the buffer while this thread is looking at it.
static void watch_a_blocked_read(void) {
  CHECK(pipe(channel) == 0);
  pid_t child = fork();
  if (child == 0) {
    usleep(20000);
    _exit(write(channel[1], &(long){random_word()}, sizeof(long)) != sizeof(long));
  }
  pthread_t reader = start(receive, NULL);
  long spins = 0;
  while (received == 0) spins++;
  pthread_join(reader, NULL);
  reap(child);
  printf("%lx after %ld spins\n", received, spins);
}

static volatile char line[64];
static void *print_for_ever(void *unused) {
  for (;; counter++) CHECK(write(1, (void *)line, sizeof line) == sizeof line);
}

// Another thread is printing a buffer that this one keeps changing, as the process ends.
static void exit_while_printing(void) {
  start(print_for_ever, NULL);
  for (long i = 0; counter < 50; i++) line[i % 64] = i % 64 == 63 ? '\n' : 'a' + i % 23;
  _exit(write(1, "ok\n", 3) != 3);
}

static void printing_processes(void) {
  for (int i = 0; i < 3; i++) {
    if (fork() != 0) continue;
    for (int n = 0; n < 200; n++) dprintf(1 + n % 2, "%d:%d\n", i, n);
    _exit(0);
  }
  while (wait(NULL) > 0) continue;
}

static void *last_thread(void *first) {
  pthread_join((pthread_t)first, NULL);
  printf("%lx\nok\n", random_word());
  return NULL;
}

static void first_thread_leaves(void) {
  start(last_thread, (void *)pthread_self());
  pthread_exit(NULL);
}

static volatile long steps;
static void on_step(int signal) { steps++; }

static void single_stepping(void) {
  char from[5] = "abcd", to[5], *source = from, *target = to;
  size_t count = sizeof from;
  signal(SIGTRAP, on_step);
  __asm__ volatile(
      "sub $128, %%rsp; pushf; orl $0x100, (%%rsp); popf; rep movsb; rdtsc; nop;"
      "pushf; andl $~0x100, (%%rsp); popf; add $128, %%rsp"
      : "+S"(source), "+D"(target), "+c"(count) : : "rax", "rdx", "memory");
  printf("%ld steps to %s\n", steps, to);
}

int main(int argc, char **argv) {
  setbuf(stdout, NULL);
  CASE(race_under_a_timer);
  CASE(watch_a_blocked_read);
  CASE(exit_while_printing);
  CASE(printing_processes);
  CASE(first_thread_leaves);
  CASE(single_stepping);
  return 2;
}
