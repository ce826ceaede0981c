// Each program here is a list of cases. `program NAME` runs one, and exits 0 if all of its checks hold.
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EQUAL(got, wanted) within(__LINE__, #got, (long)(got), (long)(wanted), (long)(wanted))
#define WITHIN(got, least, most) within(__LINE__, #got, (long)(got), (long)(least), (long)(most))
#define CHECK(condition) EQUAL(!!(condition), 1)
#define FAILS(call, error) EQUAL((long)(call) == -1 ? errno : 0, error)

static inline void within(int line, const char* what, long got, long least, long most) {
  if (got >= least && got <= most) return;
  fprintf(stderr, "line %d: %s is %ld, not from %ld to %ld\n", line, what, got, least, most);
  exit(1);
}

struct Case {
  const char* name;
  void (*run)(void);
};
#define CASE(name)                                                                                           \
  static void name(void);                                                                                    \
  static const struct Case case_##name __attribute__((used, section("cases"), aligned(16))) = {#name, name}; \
  static void name(void)

int main(int argc, char** argv) {
  extern const struct Case __start_cases[], __stop_cases[];
  for (const struct Case* each = __start_cases; each != __stop_cases; each++) {
    if (argc > 1 && strcmp(each->name, argv[1]) == 0) return each->run(), 0;
  }
  return 2;
}

typedef struct perf_event_attr Attr;
enum { PAGE = 4096 };

// Disabled, and in user mode.
#define EVENT(kind, code, ...) \
  (&(Attr){                    \
      .type = kind, .size = sizeof(Attr), .config = code, .disabled = 1, .exclude_kernel = 1, __VA_ARGS__})
#define INSTRUCTIONS(...) EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, __VA_ARGS__)
#define BRANCHES(...) EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, __VA_ARGS__)
#define STORES(...) EVENT(PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_OP_WRITE << 8, __VA_ARGS__)

static inline int try_open(Attr* attr, int pid, int group) {
  return syscall(SYS_perf_event_open, attr, pid, -1, group, 0);
}

static inline int open_on(Attr* attr, int pid, int group) {
  const int fd = try_open(attr, pid, group);
  EQUAL(fd < 0 ? errno : 0, 0);
  return fd;
}

static inline int open_own(Attr* attr) { return open_on(attr, 0, -1); }
static inline void enable(int fd) { EQUAL(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0), 0); }
static inline void disable(int fd) { EQUAL(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0), 0); }

static inline uint64_t count_of(int fd) {
  uint64_t words[4];
  CHECK(read(fd, words, sizeof words) > 0);
  return words[0];
}

// Two instructions a lap, and the second is a branch.
static inline void spin(long laps) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(laps)); }

// Counts exactly `laps` laps, and the three instructions of the call that disables. Returns the loop's
// address.
static __attribute__((noinline, unused)) uint64_t measure(int fd, long laps) {
  uint64_t loop = 0;
  long result = SYS_ioctl;
  __asm__ volatile(
      "lea 1f(%%rip), %[loop]; mov %[on], %%esi; xor %%edx, %%edx; syscall\n"
      "1: dec %[laps]; jnz 1b\n"
      "mov $16, %%eax; mov %[off], %%esi; syscall"
      : [laps] "+b"(laps), [loop] "=&r"(loop), "+a"(result)
      : "D"(fd), [on] "i"(PERF_EVENT_IOC_ENABLE), [off] "i"(PERF_EVENT_IOC_DISABLE)
      : "rsi", "rdx", "rcx", "r11", "memory");
  return loop;
}

// Of each lap's five branches, a jump and two conditional ones are taken, and two are not. The last lap's
// last is not taken either. Returns the address of the first that is not.
static __attribute__((noinline, unused)) uint64_t branch_both_ways(long laps) {
  uint64_t first_not_taken = 0;
  __asm__ volatile(
      "lea 1f(%%rip), %1\n"
      "0: test %0, %0; 1: jz 2f; 2: jz 3f; 3: jnz 4f; 4: jmp 5f; 5: dec %0; jnz 0b"
      : "+r"(laps), "=&r"(first_not_taken));
  return first_not_taken;
}

typedef struct perf_event_mmap_page* Ring;

static inline Ring map_ring(int fd, int pages) {
  const Ring ring = mmap(NULL, (1 + pages) * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  CHECK(ring != MAP_FAILED);
  return ring;
}

typedef struct {
  struct perf_event_header header;
  uint64_t words[1024];
} Record;

// Skips records of other types. A type of 0 takes any.
static inline int take_record(Ring ring, unsigned type, Record* record) {
  const char* data = (char*)ring + ring->data_offset;
  while (ring->data_tail != __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
    record->header = *(struct perf_event_header*)(data + ring->data_tail % ring->data_size);
    for (int i = 0; i < record->header.size; i++)
      ((char*)record)[i] = data[(ring->data_tail + i) % ring->data_size];
    ring->data_tail += record->header.size;
    if (type == 0 || record->header.type == type) return 1;
  }
  return 0;
}

static inline void signal_with(int fd, int signal, void (*handler)(int, siginfo_t*, void*)) {
  sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  EQUAL(fcntl(fd, F_SETFL, O_ASYNC) | fcntl(fd, F_SETSIG, signal) | fcntl(fd, F_SETOWN, getpid()), 0);
}

// A child that waits for a byte on `go`, and then runs `work`.
static inline int held_child(int* go, void (*work)(void)) {
  int ends[2];
  EQUAL(pipe(ends), 0);
  const int child = fork();
  if (child == 0) {
    read(ends[0], &(char){0}, 1);
    work();
    _exit(0);
  }
  *go = ends[1];
  return child;
}
