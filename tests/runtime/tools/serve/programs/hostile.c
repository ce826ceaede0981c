#include "client.h"

// Whatever came before, events still work.
static void expect_a_sound_runtime(void) {
  const int fd = open_own(INSTRUCTIONS());
  measure(fd, 1000);
  EQUAL(count_of(fd), 2003);
}

static uint64_t state = 1;

static uint64_t any(void) {
  state ^= state << 13;
  state ^= state >> 7;
  return state ^= state << 17;
}

static uint64_t few_bits(int width) { return any() & any() & any() & (UINT64_MAX >> (64 - width)); }

static uint64_t odd_number(void) {
  const uint64_t numbers[] = {0, 1, any() % 8, any() % 100000, -1, 1UL << any() % 64, any(), INT64_MAX};
  return numbers[any() % 8];
}

static char* guarded;  // a page, with none after it
static int fds[16];

static void* odd_pointer(void) {
  void* pointers[] = {NULL,    (void*)8, (void*)-8, guarded + PAGE - any() % 64,
                      guarded, guarded,  guarded,   guarded};
  return pointers[any() % 8];
}

static int open_something(int pid) {
  const uint64_t configs[] = {0, 1, 4, 9, 0x100, 0xc0, 0xc4, odd_number()};
  const uint32_t types[] = {0, 0, 0, 3, 4};
  Attr attr = {.type = types[any() % 5],
               .size = any() % 8 ? sizeof attr : any() % 5000,
               .config = configs[any() % 8],
               .sample_period = any() % 2 ? 50 + any() % 5000 : odd_number(),
               .sample_type = few_bits(any() % 8 ? 19 : 64),
               .read_format = any() % 8 ? any() % 32 : any(),
               .wakeup_events = odd_number(),
               .config2 = any() % 2,
               .branch_sample_type = few_bits(19) | PERF_SAMPLE_BRANCH_ANY,
               .sample_regs_user = few_bits(12) | 1,
               .sample_regs_intr = odd_number(),
               .sample_stack_user = any() % 8200 * 8,
               .sample_max_stack = any() % 140};
  (&attr.read_format)[1] = few_bits(any() % 8 ? 19 : 37);  // the flags, short of sigtrap
  memcpy(guarded, &attr, sizeof attr);
  return syscall(SYS_perf_event_open, any() % 8 ? guarded : odd_pointer(), any() % 2 ? pid : 0,
                 any() % 4 ? -1 : odd_number(), any() % 3 ? -1 : fds[any() % 16], any() % 4 ? 0 : any() % 20);
}

static void control(int fd) {
  const unsigned requests[] = {PERF_EVENT_IOC_ENABLE,
                               PERF_EVENT_IOC_DISABLE,
                               PERF_EVENT_IOC_REFRESH,
                               PERF_EVENT_IOC_RESET,
                               PERF_EVENT_IOC_SET_OUTPUT,
                               PERF_EVENT_IOC_PAUSE_OUTPUT,
                               PERF_EVENT_IOC_PERIOD,
                               PERF_EVENT_IOC_ID,
                               PERF_EVENT_IOC_SET_FILTER,
                               PERF_EVENT_IOC_MODIFY_ATTRIBUTES,
                               any()};
  const size_t which = any() % 11;
  *(uint64_t*)guarded = any() % 2 ? 100 : odd_number();
  ioctl(fd, requests[which],
        which == 4  ? fds[any() % 16]
        : which < 6 ? odd_number()
                    : (uint64_t)odd_pointer());
}

static void map_and_scribble(int fd) {
  static struct {
    char* start;
    size_t size;
  } maps[4];
  const int slot = any() % 4;
  munmap(maps[slot].start, maps[slot].size);
  maps[slot].size = any() % 3 ? (1 + (1 << any() % 5)) * PAGE : odd_number();
  maps[slot].start =
      mmap(NULL, maps[slot].size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, any() % 8 ? 0 : PAGE);
  if (maps[slot].start == MAP_FAILED) return;
  for (int i = 0; i < 140; i++) ((uint64_t*)maps[slot].start)[i] = odd_number();
}

static void nap_and_spin(void) {
  for (;;) usleep(500), spin(100);
}

CASE(fuzz) {
  guarded = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(guarded + PAGE, PAGE, PROT_NONE);
  memset(fds, -1, sizeof fds);
  int go;
  const int child = held_child(&go, nap_and_spin);
  write(go, "", 1);
  int opened = 0;
  int refused = 0;
  for (int step = 0; step < 6000; step++) {
    int* fd = &fds[any() % 16];
    switch (any() % 8) {
      case 0:
      case 1:
        close(*fd);
        *fd = open_something(child);
        *fd < 0 ? refused++ : opened++;
        break;
      case 2:
      case 3: control(*fd); break;
      case 4: read(*fd, odd_pointer(), odd_number()); break;
      case 5: map_and_scribble(*fd); break;
      case 6: poll(any() % 2 ? &(struct pollfd){*fd, POLLIN} : odd_pointer(), 1, 0); break;
      default:
        if (any() % 16 == 0 && fork() == 0) _exit(0);
    }
  }
  kill(child, SIGKILL);
  CHECK(opened > 100 && refused > 100);
  closefrom(3);
  // Mappings still hold events, and one of them may be exclusive.
  execl("/proc/self/exe", "", "is_sound", NULL);
  exit(1);
}

CASE(is_sound) { expect_a_sound_runtime(); }

static void spin_for_ever(void) {
  for (;;) spin(1000);
}

// At period 1 the target holds the shared lock most of the time.
CASE(stopping_and_killing_the_target) {
  for (int round = 0; round < 20; round++) {
    int go;
    const int child = held_child(&go, spin_for_ever);
    const int fd = open_on(INSTRUCTIONS(.disabled = 0, .sample_period = 1,
                                        .sample_type = PERF_SAMPLE_STACK_USER, .sample_stack_user = 8192),
                           child, -1);
    mmap(NULL, 65 * PAGE, PROT_READ, MAP_SHARED, fd, 0);
    write(go, "", 1);
    while (count_of(fd) < 100) usleep(100);
    kill(child, SIGSTOP);
    waitpid(child, NULL, WUNTRACED);
    const uint64_t count = count_of(fd);
    kill(child, SIGKILL);
    struct pollfd polled = {fd, 0};
    CHECK(poll(&polled, 1, -1) == 1 && polled.revents == POLLHUP);
    WITHIN(count_of(fd), count - 1, count + 1);
    waitpid(child, NULL, 0);
    close(fd);
  }
  expect_a_sound_runtime();
}

static void watch_the_parent(void) {
  const int fd = open_on(INSTRUCTIONS(.disabled = 0, .sample_period = 1000), getppid(), -1);
  signal(SIGIO, SIG_IGN);
  fcntl(fd, F_SETFL, O_ASYNC);
  fcntl(fd, F_SETOWN, getpid());
  map_ring(fd, 1);
  for (;;) count_of(fd);
}

CASE(killing_the_watcher) {
  for (int round = 0; round < 20; round++) {
    int go;
    const int child = held_child(&go, watch_the_parent);
    write(go, "", 1);
    usleep(10000);
    kill(child, SIGKILL);
    spin(100000);
    waitpid(child, NULL, 0);
  }
  expect_a_sound_runtime();
}
