// Processes that are killed or stopped while they change the run's events.
#include "client.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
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

static void fork_until_killed(void) {
  be_killed_after(5000000);
  for (;;) {
    if (fork() == 0) _exit(0);
  }
}

CASE(in_the_middle_of_a_fork) {
  for (int round = 0; round < 10; round++) {
    int go;
    const int child = held_child(&go, fork_until_killed);
    const int fd = syscall(SYS_perf_event_open, INSTRUCTIONS(.inherit = 1), child, sched_getcpu(), -1, 0);
    map_ring(fd, 0);
    write(go, "", 1);
    EQUAL(waitpid(child, NULL, 0), child);
    EQUAL(poll(&(struct pollfd){fd, 0}, 1, 20000), 1);
  }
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
    usleep(2000);
    const long start = time(NULL);
    // Our read has just made it wait for the lock.
    usleep(2000);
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

static void spin_for_ever(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (;;) spin(1000);
}

CASE(a_stopped_target_holds_up_nobody) {
  alarm(60);
  int go;
  const int child = held_child(&go, spin_for_ever);
  const int fd = open_on(INSTRUCTIONS(.disabled = 0, .sample_period = 1,
                                      .sample_type = PERF_SAMPLE_STACK_USER, .sample_stack_user = 8192),
                         child, -1);
  mmap(NULL, 65 * PAGE, PROT_READ, MAP_SHARED, fd, 0);
  write(go, "", 1);
  for (int round = 0; round < 20; round++) {
    for (const uint64_t before = count_of(fd); count_of(fd) < before + 100;) usleep(100);
    // Our read has just made it wait for the lock.
    usleep(2000);
    kill(child, SIGSTOP);
    waitpid(child, NULL, WUNTRACED);
    close(open_own(BRANCHES()));
    kill(child, SIGCONT);
  }
}

static void* leave_the_table_and_exec(void* unused) {
  unshare(CLONE_FILES);
  usleep(150000);
  execl("/bin/sleep", "sleep", "0.15", NULL);
  return NULL;
}

// Each of these steps would drop a record lock that nothing looked after.
CASE(the_living_are_not_taken_for_dead) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  int go[2];
  pipe(go);
  const int child = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
  if (child < 0) exit(77);
  if (child == 0) {
    close(go[1]);
    if (read(go[0], &(char){0}, 1) != 1) _exit(1);
    // The runtime's descriptors are among these.
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    for (int fd = 1000; fd < 1040; fd++) close(dup2(go[0], fd));
    usleep(150000);
    pthread_create(&(pthread_t){0}, NULL, leave_the_table_and_exec, NULL);
    syscall(SYS_exit, 0);
  }
  const int fd = syscall(SYS_perf_event_open, INSTRUCTIONS(.inherit = 1), child, sched_getcpu(), -1, 0);
  map_ring(fd, 0);
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  write(go[1], "", 1);
  EQUAL(poll(&(struct pollfd){fd, 0}, 1, 60000), 1);
  clock_gettime(CLOCK_MONOTONIC, &end);
  WITHIN((end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000, 450, 60000);
  int status = -1;
  waitpid(child, &status, 0);
  EQUAL(status, 0);
}
