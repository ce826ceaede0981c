// Every call that can wait on an event.
#include "client.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <time.h>

enum { POLL, PPOLL, SELECT, PSELECT, EPOLL_WAIT, EPOLL_PWAIT, EPOLL_PWAIT2, CALLS };
enum { MILLISECOND = 1000000 };

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

static int epoll_set_of(int fd, uint32_t events) {
  const int set = epoll_create1(0);
  EQUAL(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){events}), 0);
  return set;
}

// What the call has left in its timeout: seconds, and a fraction.
static long left[2];

// Makes the system call itself, since libc hides what it writes back.
static long wait_on(int call, int fd, long milliseconds, const sigset_t* mask) {
  left[0] = milliseconds / 1000;
  left[1] = milliseconds % 1000 * (call == SELECT ? 1000 : MILLISECOND);
  struct pollfd polled = {fd, POLLIN};
  if (call == POLL) return syscall(SYS_poll, &polled, 1, milliseconds);
  if (call == PPOLL) return syscall(SYS_ppoll, &polled, 1, left, mask, 8);
  fd_set readable = {0};
  FD_SET(fd, &readable);
  if (call == SELECT || call == PSELECT) {
    const long ready = syscall(call == SELECT ? SYS_select : SYS_pselect6, fd + 1, &readable, NULL, NULL,
                               left, (long[]){(long)mask, 8});
    if (ready >= 0) EQUAL(FD_ISSET(fd, &readable), ready);
    return ready;
  }
  const int set = epoll_set_of(fd, EPOLLIN);
  const long ready =
      syscall(call == EPOLL_WAIT    ? SYS_epoll_wait
              : call == EPOLL_PWAIT ? SYS_epoll_pwait
                                    : SYS_epoll_pwait2,
              set, &(struct epoll_event){0}, 1, call == EPOLL_PWAIT2 ? (long)left : milliseconds, mask, 8);
  close(set);
  return ready;
}

static int calls_of_this_kernel(void) {
  return syscall(SYS_epoll_pwait2, -1, NULL, 1, NULL, NULL, 8) < 0 && errno == ENOSYS ? EPOLL_PWAIT2 : CALLS;
}

static int sampler_on(int pid) {
  const int fd = open_on(INSTRUCTIONS(.sample_period = 1000, .wakeup_events = 1), pid, -1);
  map_ring(fd, 1);
  return fd;
}

static void* keep_ringing(void* unused) {
  // Without a buffer it has always hung up.
  struct pollfd other = {open_own(INSTRUCTIONS()), POLLIN};
  for (;;) poll(&other, 1, 0), usleep(2000);
  return NULL;
}

CASE(a_wait_keeps_its_deadline) {
  pthread_create(&(pthread_t){0}, NULL, keep_ringing, NULL);
  for (int call = 0; call < calls_of_this_kernel(); call++) {
    const int fd = open_own(INSTRUCTIONS(.sample_period = 1000));
    // The hangup that this reports has passed once there is a buffer.
    close(epoll_set_of(fd, EPOLLIN));
    map_ring(fd, 1);
    const long start = now();
    EQUAL(wait_on(call, fd, 130, NULL), 0);
    WITHIN((now() - start) / MILLISECOND, 130, 5000);
    if (call == PPOLL || call == SELECT || call == PSELECT) EQUAL(left[0] | left[1], 0);
  }
}

static void nap_and_spin(void) {
  usleep(20000);
  spin(1000);
  pause();
}

CASE(a_sample_ends_a_wait) {
  pthread_create(&(pthread_t){0}, NULL, keep_ringing, NULL);
  for (int call = 0; call < calls_of_this_kernel(); call++) {
    int go;
    const int child = held_child(&go, nap_and_spin);
    const int fd = open_on(INSTRUCTIONS(.disabled = 0, .sample_period = 1900, .wakeup_events = 1), child, -1);
    map_ring(fd, 1);
    write(go, "", 1);
    EQUAL(wait_on(call, fd, 60000, NULL), 1);
    if (call == PPOLL || call == SELECT || call == PSELECT) WITHIN(left[0], 50, 59);
    kill(child, SIGKILL);
  }
}

static void nap_and_die(void) {
  usleep(20000);
  raise(SIGKILL);
}

CASE(a_killed_target_ends_a_wait) {
  for (int call = 0; call < calls_of_this_kernel(); call++) {
    int go;
    const int fd = sampler_on(held_child(&go, nap_and_die));
    write(go, "", 1);
    EQUAL(wait_on(call, fd, 5000, NULL), 1);
  }
  int go;
  const int child = held_child(&go, nap_and_die);
  const int fd = sampler_on(child);
  write(go, "", 1);
  EQUAL(waitpid(child, NULL, 0), child);
  EQUAL(wait_on(POLL, fd, 0, NULL), 1);
}

static volatile int alarms;

static void on_alarm(int signal) { alarms++; }

CASE(a_wait_keeps_its_mask) {
  const int fd = sampler_on(0);
  signal(SIGALRM, on_alarm);
  sigset_t none, alarm;
  sigemptyset(&none);
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  for (int call = 0; call < calls_of_this_kernel(); call++) {
    if (call == POLL || call == SELECT || call == EPOLL_WAIT) continue;
    alarms = 0;
    ualarm(20000, 0);
    EQUAL(wait_on(call, fd, 130, &alarm), 0);
    EQUAL(alarms, 1);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    ualarm(120000, 0);
    FAILS(wait_on(call, fd, 60000, &none), EINTR);
    EQUAL(alarms, 2);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
  }
}

CASE(epoll_flags_hold) {
  pthread_create(&(pthread_t){0}, NULL, keep_ringing, NULL);
  const int fd = sampler_on(0);
  const int first = epoll_set_of(fd, EPOLLIN | EPOLLONESHOT);
  const int set = dup(first);
  struct epoll_event found;
  EQUAL(epoll_wait(set, &found, 1, 20), 0);
  close(first);
  measure(fd, 1000);
  CHECK(epoll_wait(set, &found, 1, 5000) == 1 && found.events == EPOLLIN);
  measure(fd, 1000);
  EQUAL(epoll_wait(set, &found, 1, 20), 0);

  const int unmapped = open_own(INSTRUCTIONS());
  CHECK(epoll_wait(epoll_set_of(unmapped, 0), &found, 1, 5000) == 1 && found.events == EPOLLHUP);
  epoll_set_of(fd, EPOLLIN | EPOLLEXCLUSIVE);
  FAILS(epoll_wait(fd, &found, 1, 0), EINVAL);
  FAILS(epoll_ctl(fd, EPOLL_CTL_ADD, unmapped, &found), EINVAL);
}

// Anybody on the machine could connect to a socket, or take its name first.
CASE(an_event_has_no_address) {
  const int fd = open_own(INSTRUCTIONS());
  FAILS(syscall(SYS_getsockname, fd, (char[128]){0}, &(int){128}), ENOTSOCK);
  EQUAL(fcntl(fd, F_GETFL), O_RDWR);
}

CASE(events_work_at_the_programs_limits) {
  int go;
  const int dying = sampler_on(held_child(&go, nap_and_die));
  const int own = sampler_on(0);
  EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}), 0);
  EQUAL(setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20}), 0);
  int last = own;
  for (int fd; (fd = dup(0)) >= 0;) last = fd;
  EQUAL(last, 31);
  CHECK(mmap(NULL, 64 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  write(go, "", 1);
  measure(own, 1000);
  EQUAL(wait_on(POLL, own, 0, NULL), 1);
  EQUAL(wait_on(POLL, dying, 20000, NULL), 1);
}
