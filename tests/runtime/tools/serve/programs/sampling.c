#include "client.h"

#include <asm/perf_regs.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

static Record record;
static volatile int overflows[2];
static volatile int codes[8];
static volatile uint64_t stopped_at;
static volatile uint64_t laps_left;

static void note(int signal, siginfo_t* info, void* context) {
  const greg_t* saved = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (overflows[0] == 0) stopped_at = saved[REG_RIP], laps_left = saved[REG_RBX];
  codes[overflows[0]++ % 8] = info->si_code;
}

CASE(a_signal_lands_on_the_instruction) {
  for (int period = 1001; period < 1003; period++) {
    const int fd = open_own(INSTRUCTIONS(.sample_period = period));
    signal_with(fd, SIGRTMIN, note);
    overflows[0] = 0;
    const uint64_t loop = measure(fd, 600);
    EQUAL(overflows[0], 1);
    EQUAL(laps_left, 600 - 501);
    EQUAL(stopped_at - loop, period == 1001 ? 3 : 0);
    close(fd);
  }
}

CASE(sigtrap) {
  const int fd = open_own(BRANCHES(.sample_period = 500, .sigtrap = 1, .remove_on_exec = 1));
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = note, .sa_flags = SA_SIGINFO}, NULL);
  measure(fd, 600);
  CHECK(overflows[0] == 1 && codes[0] == 6 && laps_left == 100);
}

CASE(refresh_counts_down_to_hangup) {
  const int fd = open_own(INSTRUCTIONS(.sample_period = 100000));
  signal_with(fd, SIGRTMIN, note);
  ioctl(fd, PERF_EVENT_IOC_REFRESH, 3);
  spin(1000000);
  CHECK(overflows[0] == 3 && codes[0] == POLL_IN && codes[1] == POLL_IN && codes[2] == POLL_HUP);
  EQUAL(count_of(fd), 300000);
}

CASE(a_mapping_keeps_a_closed_event_alive) {
  const int fd = open_own(INSTRUCTIONS(.sample_period = 1000000, .disabled = 0));
  signal_with(fd, SIGRTMIN, note);
  const Ring ring = map_ring(fd, 1);
  close(fd);
  spin(1000000);
  munmap(ring, 2 * PAGE);
  spin(1000000);
  EQUAL(overflows[0], 2);
}

static int pair[2];

static void rearm(int signal, siginfo_t* info, void* context) {
  ioctl(info->si_fd, PERF_EVENT_IOC_DISABLE, 0);
  overflows[info->si_fd == pair[1]]++;
  ioctl(info->si_fd, PERF_EVENT_IOC_REFRESH, 1);
}

// It prints the totals.
CASE(pinned_group_of_one_shots) {
  pair[0] = open_own(INSTRUCTIONS(.sample_period = 1000000, .pinned = 1));
  pair[1] = open_on(INSTRUCTIONS(.sample_period = 2000000), 0, pair[0]);
  for (int i = 2; i-- > 0;) {
    signal_with(pair[i], SIGRTMIN + 1 - i, rearm);
    ioctl(pair[i], PERF_EVENT_IOC_REFRESH, 1);
  }
  spin(946000000 / 2 + 50000);
  disable(pair[0]);
  printf("%d %d %lu %lu\n", overflows[0], overflows[1], count_of(pair[0]), count_of(pair[1]));
}

// It prints the conditional branches of a million laps, plain and with the opt-out, and the overflows.
CASE(beside_a_sampler) {
  const int conditional = 3 << 8;  // skidless_event, which is the same on every model
  const int sampler = open_own(INSTRUCTIONS(.sample_period = 1000, .config2 = 1));
  const int plain = open_on(EVENT(PERF_TYPE_RAW, 0, .disabled = 0, .config2 = conditional), 0, sampler);
  const int opted_out =
      open_on(EVENT(PERF_TYPE_RAW, 0, .disabled = 0, .config2 = conditional | 1), 0, sampler);
  measure(sampler, 1000100);
  printf("%lu %lu %lu\n", count_of(plain), count_of(opted_out), count_of(sampler) / 1000);
}

CASE(a_group_is_read_at_one_instant) {
  const int fd = open_own(BRANCHES(.sample_period = 777, .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_READ,
                                   .read_format = PERF_FORMAT_GROUP));
  open_on(INSTRUCTIONS(.disabled = 0), 0, fd);
  const Ring ring = map_ring(fd, 16);
  const uint64_t loop = measure(fd, 777 * 100 + 1);
  for (int i = 1; i <= 100; i++) {
    CHECK(take_record(ring, PERF_RECORD_SAMPLE, &record) && record.header.misc == PERF_RECORD_MISC_USER);
    CHECK(record.words[0] == loop && record.words[2] == 777 * i && record.words[3] == 2 * 777 * i);
  }
  CHECK(!take_record(ring, 0, &record));
}

// It holds with any skid and any threshold.
CASE(pebs_records_the_event_after_the_overflow) {
  static long cells[1000];
  const int fd =
      open_own(STORES(.sample_period = 100, .precise_ip = 2, .sample_regs_intr = 1 << PERF_REG_X86_BX,
                      .sample_type =
                          PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_REGS_INTR));
  const Ring ring = map_ring(fd, 1);
  long index = 0;
  uint64_t store = 0;
  __asm__ volatile(
      "lea 2f(%%rip), %1; mov $16, %%eax; mov %4, %%esi; xor %%edx, %%edx; syscall\n"
      "1: nop; 2: mov %0, (%3, %0, 8); inc %0; cmp $1000, %0; jne 1b\n"
      "mov $16, %%eax; mov %5, %%esi; syscall"
      : "+b"(index), "=&r"(store)
      : "D"(fd), "r"(cells), "i"(PERF_EVENT_IOC_ENABLE), "i"(PERF_EVENT_IOC_DISABLE)
      : "rax", "rsi", "rdx", "rcx", "r11", "memory");
  for (int i = 100; i < 1000; i += 100) {
    CHECK(take_record(ring, PERF_RECORD_SAMPLE, &record) && (record.header.misc & PERF_RECORD_MISC_EXACT_IP));
    EQUAL(record.words[0], store);
    EQUAL(record.words[1], &cells[i]);
    CHECK(record.words[2] & PERF_MEM_OP_STORE);
    EQUAL(record.words[4], i);
  }
  CHECK(!take_record(ring, 0, &record));
}

__asm__(
    "outer: mov $20000, %ecx\n"
    "again: lea inner(%rip), %rax\n"
    "calls: call *%rax\n"
    "back: dec %ecx\n"
    "loops: jnz again; ret\n"
    "inner: test %ecx, %ecx; jz inner\n"
    "jumps: jmp returns; nop\n"
    "returns: ret");
extern char again[], calls[], back[], loops[], inner[], jumps[], returns[];
void outer(void);

// The branch stack of a sample in the middle of `outer`, with the ip in words[0].
static struct perf_branch_entry* sample_branches(uint64_t filter, char* at) {
  const int fd =
      open_own(INSTRUCTIONS(.sample_period = 1009, .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK,
                            .branch_sample_type = filter | PERF_SAMPLE_BRANCH_USER));
  const Ring ring = map_ring(fd, 64);
  enable(fd);
  outer();
  disable(fd);
  for (int i = 0; i < 10 || record.words[0] != (uint64_t)at; i++)
    CHECK(take_record(ring, PERF_RECORD_SAMPLE, &record));
  return (struct perf_branch_entry*)&record.words[2];
}

static void expect_branch(struct perf_branch_entry entry, char* from, char* to) {
  EQUAL(entry.from, from);
  EQUAL(entry.to, to);
}

CASE(last_branches) {
  struct perf_branch_entry* entries = sample_branches(PERF_SAMPLE_BRANCH_ANY, again);
  EQUAL(record.words[1], 32);
  for (int i = 0; i < 32; i += 4) {
    expect_branch(entries[i], loops, again);
    expect_branch(entries[i + 1], returns, back);
    expect_branch(entries[i + 2], jumps, returns);
    expect_branch(entries[i + 3], calls, inner);
  }
  expect_branch(sample_branches(PERF_SAMPLE_BRANCH_COND, returns)[31], loops, again);
  expect_branch(sample_branches(PERF_SAMPLE_BRANCH_IND_CALL, back)[31], calls, inner);
  entries = sample_branches(PERF_SAMPLE_BRANCH_CALL_STACK, jumps);
  expect_branch(entries[0], calls, inner);
  EQUAL(entries[1].to, outer);
  EQUAL(sample_branches(PERF_SAMPLE_BRANCH_CALL_STACK, back)[0].to, outer);
}

CASE(period_one_with_a_full_buffer_adds_up) {
  const int fd = open_own(
      INSTRUCTIONS(.sample_period = 1, .sample_type = PERF_SAMPLE_IP, .read_format = PERF_FORMAT_LOST));
  const Ring ring = map_ring(fd, 1);
  uint64_t samples = 0;
  uint64_t lost = 0;
  for (int round = 0; round < 4; round++) {
    measure(fd, round < 3 ? 20000 : 1);
    while (take_record(ring, 0, &record)) {
      record.header.type == PERF_RECORD_LOST ? lost += record.words[1] : samples++;
    }
  }
  uint64_t words[2];
  read(fd, words, sizeof words);
  CHECK(lost > 100000 && words[1] == lost);
  EQUAL(samples + lost, words[0]);
}

// The first event sets the pace of the translated code, and the others must do without.
CASE(every_event_overflows_on_time) {
  enum { PERIOD = 5003, COSTLIEST_INSTRUCTION = 100 };
  const Attr kinds[] = {*EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES), *BRANCHES(), *STORES(),
                        *INSTRUCTIONS()};
  for (int first = 0; first < 4; first++) {
    const int child = fork();
    for (int i = 0; child == 0 && i < 4; i++) {
      Attr attr = kinds[(first + i) % 4];
      attr.sample_period = PERIOD;
      attr.sample_type = PERF_SAMPLE_READ;
      const int fd = open_own(&attr);
      const Ring ring = map_ring(fd, 16);
      enable(fd);
      for (int n = 0; n < 1000; n++) snprintf((char[64]){0}, 64, "%d %g", n, 1.0 / n);
      disable(fd);
      const uint64_t late = attr.type == PERF_TYPE_HARDWARE && attr.config == PERF_COUNT_HW_CPU_CYCLES
                                ? COSTLIEST_INSTRUCTION - 1
                                : 0;
      uint64_t due = PERIOD;
      for (; take_record(ring, PERF_RECORD_SAMPLE, &record); due += PERIOD)
        WITHIN(record.words[0], due, due + late);
      CHECK(due > 10 * PERIOD);
      WITHIN(count_of(fd), due - PERIOD, due - 1);
    }
    if (child == 0) _exit(0);
    int status = -1;
    waitpid(child, &status, 0);
    EQUAL(status, 0);
  }
}

// Ice Lake's taken and not taken conditional branches.
CASE(a_branch_outcome_overflows_on_time) {
  enum { PERIOD = 1001, LAPS = 50000 };
  for (int kind = 0; kind < 3; kind++) {
    const int precise = kind == 2;
    const int fd = open_own(EVENT(PERF_TYPE_RAW, kind == 0 ? 0x01c4 : 0x10c4, .sample_period = PERIOD,
                                  .precise_ip = precise, .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_READ));
    const Ring ring = map_ring(fd, 16);
    enable(fd);
    const uint64_t not_taken = branch_both_ways(LAPS);
    disable(fd);
    WITHIN(count_of(fd), 2 * LAPS - 1, 2 * LAPS + 10);
    uint64_t samples = 0;
    while (take_record(ring, PERF_RECORD_SAMPLE, &record)) {
      samples++;
      EQUAL(record.words[1], samples * PERIOD + precise);
      if (precise) WITHIN(record.words[0], not_taken, not_taken + 2);
    }
    EQUAL(samples, 2 * LAPS / PERIOD);
  }
}

CASE(a_build_id_follows_mprotect) {
  const Ring ring = map_ring(open_own(INSTRUCTIONS(.disabled = 0, .mmap = 1, .mmap2 = 1, .build_id = 1)), 4);
  const int file = open("/proc/self/exe", O_RDONLY);
  mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
  static Record mapped;
  CHECK(take_record(ring, PERF_RECORD_MMAP2, &mapped) &&
        (mapped.header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID));
  mprotect(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0), PAGE, PROT_READ | PROT_EXEC);
  CHECK(take_record(ring, PERF_RECORD_MMAP2, &record) && record.header.misc == mapped.header.misc);
  EQUAL(memcmp(&record.words[4], &mapped.words[4], 24), 0);
  // Whatever has none keeps its inode.
  mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, memfd_create("empty", 0), 0);
  CHECK(take_record(ring, PERF_RECORD_MMAP2, &record) && record.header.misc == PERF_RECORD_MISC_USER);
  CHECK(record.words[5] != 0);
}

CASE(a_frequency_is_kept) {
  const int fd = open_own(INSTRUCTIONS(.freq = 1, .sample_freq = 1000, .sample_type = PERF_SAMPLE_PERIOD,
                                       .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING));
  const Ring ring = map_ring(fd, 64);
  measure(fd, 500000000);
  uint64_t samples = 0;
  uint64_t events = 0;
  for (; take_record(ring, PERF_RECORD_SAMPLE, &record); samples++) events += record.words[0];
  uint64_t words[2];
  read(fd, words, sizeof words);
  WITHIN(samples, words[1] / 2000000, words[1] / 500000 + 20);
  WITHIN(events, words[0] * 9 / 10, words[0]);
}

CASE(clock_samples_have_the_programs_addresses) {
  const int fd = open_own(EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, .sample_period = 1000000,
                                .sample_type = PERF_SAMPLE_IP));
  const Ring ring = map_ring(fd, 16);
  const uint64_t loop = measure(fd, 100000000);
  CHECK(take_record(ring, PERF_RECORD_SAMPLE, &record));
  WITHIN(record.words[0], loop, loop + 20);
}

static void rename_and_exec(void) {
  prctl(PR_SET_NAME, "before");
  execl("/bin/true", "", NULL);
}

CASE(side_band) {
  const int fd = open_own(EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, .disabled = 0, .task = 1));
  const Ring own = map_ring(fd, 1);
  int go;
  const int child = held_child(&go, rename_and_exec);
  CHECK(take_record(own, PERF_RECORD_FORK, &record) && record.words[0] == ((uint64_t)getpid() << 32 | child));
  const Ring ring =
      map_ring(open_on(INSTRUCTIONS(.disabled = 0, .comm = 1, .mmap = 1, .mmap2 = 1), child, -1), 4);
  write(go, "", 1);
  wait(NULL);
  CHECK(take_record(ring, 0, &record) && strcmp((char*)&record.words[1], "before") == 0 &&
        record.header.misc == 0);
  CHECK(take_record(ring, 0, &record) && strcmp((char*)&record.words[1], "true") == 0 &&
        record.header.misc == PERF_RECORD_MISC_COMM_EXEC);
  const char* names[] = {"bin/true", "ld-linux", "[vdso]", "libc.so"};
  for (int i = 0; i < 4; i++)
    CHECK(take_record(ring, 0, &record) && strstr((char*)&record.words[8], names[i]));
  CHECK(take_record(ring, 0, &record) && record.header.type == PERF_RECORD_EXIT);
}

static void spin_and_wait(void) {
  spin(75000);
  pause();
}

CASE(another_process_wakes_and_signals_us) {
  for (int way = 0; way < 3; way++) {
    int go;
    const int child = held_child(&go, spin_and_wait);
    const int fd =
        open_on(INSTRUCTIONS(.disabled = 0, .sample_period = 100000, .wakeup_events = 1), child, -1);
    struct pollfd polled = {fd, POLLIN};
    CHECK(poll(&polled, 1, 0) == 1 && polled.revents == POLLHUP);
    map_ring(fd, 1);
    EQUAL(poll(&polled, 1, 0), 0);
    const int watcher = epoll_create1(0);
    struct epoll_event ready = {EPOLLIN, {.u64 = 7}};
    epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &ready);
    if (way == 2) signal_with(fd, SIGRTMIN, note);
    write(go, "", 1);
    if (way == 0) CHECK(poll(&polled, 1, -1) == 1 && polled.revents == POLLIN);
    if (way == 1) CHECK(epoll_wait(watcher, &ready, 1, -1) == 1 && ready.events == EPOLLIN);
    while (way == 2 && overflows[0] == 0) usleep(1000);
    EQUAL(poll(&polled, 1, 0), way == 2);
    kill(child, SIGKILL);
    CHECK(poll(&polled, 1, -1) == 1 && polled.revents == POLLHUP);
    WITHIN(count_of(fd), 100000, 160000);
  }
  EQUAL(codes[0], POLL_IN);
}

static void call_with_a_wild_frame_pointer(long number) {
  map_ring(open_own(INSTRUCTIONS(.disabled = 0, .sample_period = 1, .sample_type = PERF_SAMPLE_CALLCHAIN)),
           1);
  __asm__ volatile("mov %%rbp, %%rbx; mov $0x2000, %%ebp; syscall; mov %%rbx, %%rbp"
                   : "+a"(number)
                   : "D"(0)
                   : "rbx", "rcx", "r11", "memory");
  _exit(0);
}

// With a skid, an interrupt is on its way as the call begins.
CASE(a_sample_at_a_fork_or_an_exit_survives_a_bad_stack) {
  const long numbers[] = {SYS_fork, SYS_exit, SYS_exit_group};
  for (int i = 0; i < 3; i++) {
    if (fork() == 0) call_with_a_wild_frame_pointer(numbers[i]);
    int status;
    wait(&status);
    EQUAL(status, 0);
  }
}
