// Processes that are killed or stopped while they change the run's events.
#include "client.h"

#include <sched.h>
#include <sys/prctl.h>
#include <time.h>

// The timer's interrupt can fall on any instruction.
static void be_killed_after(long nanoseconds) {
  timer_t timer;
  EQUAL(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGKILL}, &timer), 0);
  timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = nanoseconds}, NULL);
}

enum { EVENTS = 200 };

// Most of this time goes to copying and emptying a table of descriptors, under the lock.
static void churn(int leader) {
  close(open_on(BRANCHES(), getppid(), leader));
  unshare(CLONE_FILES);
  ioctl(leader, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
  unshare(CLONE_FILES);
}

CASE(in_the_middle_of_a_change) {
  const int leader = open_own(INSTRUCTIONS(.read_format = PERF_FORMAT_GROUP));
  int siblings[EVENTS];
  for (int i = 0; i < EVENTS; i++) siblings[i] = open_on(INSTRUCTIONS(.disabled = 0), 0, leader);
  for (int round = 0; round < 150; round++) {
    const int child = fork();
    if (child == 0) {
      churn(leader);
      be_killed_after(200000 + round * 3331);
      for (;;) churn(leader);
    }
    int status = 0;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, SIGKILL);
  }
  // The group has just its own members, and each has just our reference.
  uint64_t words[2 + EVENTS];
  measure(leader, 1000);
  EQUAL(read(leader, words, sizeof words), sizeof words);
  for (int i = 0; i <= EVENTS; i++) EQUAL(words[1 + i], 2003);
  for (int i = 0; i < EVENTS; i++) close(siblings[i]);
  EQUAL(read(leader, words, sizeof words), 2 * sizeof(uint64_t));
}

// At period 1 the target holds the lock most of the time.
CASE(in_another_pid_namespace) {
  for (int round = 0; round < 8; round++) {
    int ready[2], go[2];
    pipe(ready);
    pipe(go);
    const int child = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    if (child < 0) exit(77);
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      write(ready[1], "", 1);
      read(go[0], &(char){0}, 1);
      for (;;) spin(1000);
    }
    read(ready[0], &(char){0}, 1);
    const int sampler =
        open_on(INSTRUCTIONS(.disabled = 0, .sample_period = 1, .sample_type = PERF_SAMPLE_STACK_USER,
                             .sample_stack_user = 8192),
                child, -1);
    mmap(NULL, 65 * PAGE, PROT_READ, MAP_SHARED, sampler, 0);
    write(go[1], "", 1);
    while (count_of(sampler) < 100) usleep(100);
    const long start = time(NULL);
    kill(child, SIGSTOP);
    waitpid(child, NULL, WUNTRACED);
    const uint64_t count = count_of(sampler);
    kill(child, SIGKILL);
    struct pollfd polled = {sampler, 0};
    CHECK(poll(&polled, 1, 20000) == 1 && polled.revents == POLLHUP);
    WITHIN(count_of(sampler), count - 1, count + 1);
    // Neither its stop nor its death is guessed from a long silence.
    WITHIN(time(NULL) - start, 0, 3);
    waitpid(child, NULL, 0);
  }
}
