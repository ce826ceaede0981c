#include "client.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { TIMES = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING };

CASE(counts_are_exact) {
  const int fd = open_own(INSTRUCTIONS(.read_format = TIMES | PERF_FORMAT_GROUP | PERF_FORMAT_ID));
  const int sibling = open_on(BRANCHES(.disabled = 0), 0, fd);
  measure(fd, 1000000);
  uint64_t words[7];
  uint64_t id = 0;
  FAILS(read(fd, words, sizeof words - 1), ENOSPC);
  EQUAL(read(fd, words, sizeof words), sizeof words);
  ioctl(sibling, PERF_EVENT_IOC_ID, &id);
  CHECK(words[0] == 2 && words[1] != 0 && words[1] == words[2] && words[6] == id);
  EQUAL(words[3], 2000003);
  EQUAL(words[5], 1000000);
  ioctl(sibling, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
  measure(fd, 5);
  EQUAL(count_of(sibling), 5);
}

CASE(time_stands_still_in_sleep) {
  uint64_t words[3];
  const int fd = open_own(INSTRUCTIONS(.disabled = 0, .read_format = TIMES));
  usleep(300000);
  read(fd, words, sizeof words);
  WITHIN(words[1], 1, 150000000);
}

CASE(refusals) {
  FAILS(try_open(EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES), 0, -1), ENOENT);
  FAILS(try_open(EVENT(PERF_TYPE_RAW, 0x77ee), 0, -1), ENOENT);
  FAILS(try_open(INSTRUCTIONS(.exclude_user = 1), 0, -1), ENOENT);
  FAILS(try_open(INSTRUCTIONS(.config1 = 30), 0, -1), EOPNOTSUPP);
  uint64_t with_config3[PERF_ATTR_SIZE_VER7 / 8 + 2] = {[PERF_ATTR_SIZE_VER7 / 8] = 1};
  memcpy(with_config3, INSTRUCTIONS(.size = sizeof with_config3), PERF_ATTR_SIZE_VER7);
  FAILS(try_open((Attr*)with_config3, 0, -1), EOPNOTSUPP);
  FAILS(try_open(INSTRUCTIONS(), getppid(), -1), ENOENT);
  FAILS(try_open(INSTRUCTIONS(), 0x7ffffff0, -1), ESRCH);
  FAILS(try_open(INSTRUCTIONS(), 0, 1), EBADF);
  FAILS(syscall(SYS_perf_event_open, INSTRUCTIONS(), -1, 0, -2, 0), EBADF);
  FAILS(syscall(SYS_perf_event_open, INSTRUCTIONS(), -2, 0, -1, PERF_FLAG_PID_CGROUP), EBADF);
  FAILS(syscall(SYS_perf_event_open, INSTRUCTIONS(), -1, 1 << 20, -1, 0), EINVAL);
  FAILS(try_open(INSTRUCTIONS(.precise_ip = 2), 0, -1), EINVAL);
  FAILS(try_open((Attr*)8, 0, -1), EFAULT);
  Attr* small = INSTRUCTIONS(.size = 8);
  FAILS(try_open(small, 0, -1), E2BIG);
  CHECK(small->size >= sizeof(Attr));
  const int fd = open_own(INSTRUCTIONS());
  FAILS(try_open(INSTRUCTIONS(.pinned = 1), 0, fd), EINVAL);
  FAILS(ioctl(fd, PERF_EVENT_IOC_REFRESH, 1), EINVAL);
  FAILS(ioctl(fd, _IO('$', 99)), ENOTTY);
  FAILS(write(fd, "", 1), EINVAL);
  FAILS(lseek(fd, 0, SEEK_SET), ESPIPE);
  FAILS(mmap(NULL, 4 * PAGE, PROT_READ, MAP_SHARED, fd, 0), EINVAL);
  FAILS(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, fd, 0), EINVAL);
  char link[64] = "";
  EQUAL(fd, 3);
  readlink("/proc/self/fd/3", link, sizeof link);
  EQUAL(strcmp(link, "anon_inode:[perf_event]"), 0);
}

static void spin_a_little(void) { spin(1000); }

CASE(a_child_is_found_without_proc) {
  if (syscall(SYS_unshare, CLONE_NEWUSER) != 0 || chroot("/etc") != 0) exit(77);
  int go;
  const int child = held_child(&go, spin_a_little);
  // By then it has looked for its pid namespace.
  usleep(100000);
  const int fd = try_open(INSTRUCTIONS(.disabled = 0), child, -1);
  write(go, "", 1);
  waitpid(child, NULL, 0);
  WITHIN(count_of(fd), 2000, 10000);
}

CASE(print_model) {
  unsigned signature = 1;
  __asm__("cpuid" : "+a"(signature) : : "rbx", "rcx", "rdx");
  printf("%#x\n", signature);
}

static uint64_t read_by_rdpmc(Ring page) {
  uint32_t low, high;
  CHECK(page->cap_user_rdpmc && page->index != 0);
  __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(page->index - 1));
  const int unused = 64 - page->pmc_width;
  return page->offset + ((int64_t)(((uint64_t)high << 32 | low) << unused) >> unused);
}

CASE(rdpmc_agrees_with_read) {
  const int fd = open_own(BRANCHES());
  const Ring page = map_ring(fd, 0);
  EQUAL(page->index, 0);
  enable(fd);
  uint64_t laps[3];
  for (int i = 0; i < 3; i++) {
    const uint64_t before = read_by_rdpmc(page);
    spin(1 + 3000000 * i);
    laps[i] = read_by_rdpmc(page) - before;
  }
  EQUAL(laps[2] - laps[1], 3000000);
  WITHIN(count_of(fd) - laps[1] - laps[2], 1, 2000);
  ioctl(fd, PERF_EVENT_IOC_RESET, 0);
  WITHIN(read_by_rdpmc(page), 1, 20);
  disable(fd);
  CHECK(page->index == 0 && page->offset == (int64_t)count_of(fd));
}

static void* spin_a_million(void* unused) { return spin(1000000), unused; }

CASE(inheritance) {
  const int all = open_own(BRANCHES(.disabled = 0, .inherit = 1));
  const int threads = open_own(BRANCHES(.disabled = 0, .inherit = 1, .inherit_thread = 1));
  const int own = open_own(BRANCHES(.disabled = 0));
  pthread_t thread;
  pthread_create(&thread, NULL, spin_a_million, NULL);
  pthread_join(thread, NULL);
  for (int i = 0; i < 200; i++) {
    if (fork() == 0) spin(10000), _exit(0);
    wait(NULL);
  }
  WITHIN(count_of(all), 3000000, 3200000);
  WITHIN(count_of(threads), 1000000, 1100000);
  WITHIN(count_of(own), 1, 100000);
}

static void exec_again(void) {
  spin(5000000);
  execl("/missing", "", NULL);
  spin(5000000);
  execl("/proc/self/exe", "", "for_exec", NULL);
}

static void* exec_from_thread(void* unused) { return exec_again(), unused; }

static void exec_in_a_thread(void) {
  pthread_create(&(pthread_t){0}, NULL, exec_from_thread, NULL);
  pause();
}

CASE(for_exec) { spin(1000000); }

CASE(exec_enables_and_removes) {
  for (int in_thread = 0; in_thread < 2; in_thread++) {
    int go;
    const int child = held_child(&go, in_thread ? exec_in_a_thread : exec_again);
    const int after = open_on(BRANCHES(.enable_on_exec = 1, .inherit = 1), child, -1);
    const int before = open_on(BRANCHES(.disabled = 0, .remove_on_exec = 1, .inherit = 1), child, -1);
    write(go, "", 1);
    wait(NULL);
    WITHIN(count_of(after), 1000000, 1300000);
    WITHIN(count_of(before), 10000000, 10100000);
  }
}

static volatile int stage;

static void* spin_on_request(void* tid) {
  *(volatile int*)tid = gettid();
  while (stage == 0) {
  }
  spin(100000);
  stage = 2;
  while (stage == 2) {
  }
  return NULL;
}

CASE(a_running_thread_obeys_at_once) {
  volatile int tid = 0;
  pthread_create(&(pthread_t){0}, NULL, spin_on_request, (void*)&tid);
  while (tid == 0) sched_yield();
  const int fd = open_on(BRANCHES(), tid, -1);
  enable(fd);
  stage = 1;
  while (stage == 1) sched_yield();
  disable(fd);
  const uint64_t count = count_of(fd);
  CHECK(count >= 100000);
  usleep(20000);
  EQUAL(count_of(fd), count);
}

CASE(per_cpu_events_share_out_every_event) {
  int fds[1024];
  const int cpus = sysconf(_SC_NPROCESSORS_CONF);
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int cpu = 0; cpu < cpus; cpu++) fds[cpu] = syscall(SYS_perf_event_open, BRANCHES(), 0, cpu, -1, 0);
  const int anywhere = open_own(BRANCHES());
  prctl(PR_TASK_PERF_EVENTS_ENABLE);
  for (int cpu = 0; cpu < cpus; cpu++) {
    cpu_set_t one = {0};
    CPU_SET(cpu, &one);
    if (CPU_ISSET(cpu, &allowed) && sched_setaffinity(0, sizeof one, &one) == 0) spin(100000);
  }
  prctl(PR_TASK_PERF_EVENTS_DISABLE);
  uint64_t sum = 0;
  for (int cpu = 0; cpu < cpus; cpu++) {
    sum += count_of(fds[cpu]);
    CHECK(!CPU_ISSET(cpu, &allowed) || count_of(fds[cpu]) >= 100000);
  }
  EQUAL(sum, count_of(anywhere));
}

CASE(a_descriptor_travels) {
  int pair[2];
  socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
  const int fd = open_own(INSTRUCTIONS());
  measure(fd, 100);
  const int copy = fcntl(fd, F_DUPFD, 100);
  close(fd);
  struct {
    struct cmsghdr header;
    int fd;
  } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, copy};
  struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof control};
  EQUAL(sendmsg(pair[0], &message, 0), 0);
  dup2(pair[0], copy);
  FAILS(ioctl(copy, PERF_EVENT_IOC_ENABLE, 0), ENOTTY);
  EQUAL(recvmsg(pair[1], &message, 0), 0);
  EQUAL(count_of(control.fd), 203);
}

static void touch_pages(int count) {
  volatile char* pages = mmap(NULL, count * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < count; i++) pages[i * PAGE] = 1;
}

// It exits with 77 where the kernel has no events for us.
CASE(mixed_groups) {
  for (int ours_leads = 0; ours_leads < 2; ours_leads++) {
    Attr* ours = BRANCHES(.read_format = PERF_FORMAT_GROUP, .disabled = ours_leads);
    Attr* faults = EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, .read_format = PERF_FORMAT_GROUP,
                         .disabled = !ours_leads);
    const int leader = try_open(ours_leads ? ours : faults, 0, -1);
    if (leader < 0 || try_open(ours_leads ? faults : ours, 0, leader) < 0) exit(errno == ENOENT ? 77 : 1);
    open_on(EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, .disabled = 0), 0, leader);
    touch_pages(400);
    enable(leader);
    touch_pages(200);
    spin(100000);
    disable(leader);
    touch_pages(400);
    uint64_t words[4];
    EQUAL(read(leader, words, sizeof words), sizeof words);
    WITHIN(words[ours_leads ? 1 : 2], 100200, 100400);
    WITHIN(words[ours_leads ? 2 : 1], 200, 399);
    CHECK(words[0] == 3 && words[3] != 0);
  }
}

// With two counters.
CASE(multiplexing) {
  int fds[4];
  const int pinned = open_own(INSTRUCTIONS(.pinned = 1, .read_format = TIMES));
  for (int i = 0; i < 4; i++) fds[i] = open_own(INSTRUCTIONS(.read_format = TIMES));
  prctl(PR_TASK_PERF_EVENTS_ENABLE);
  spin(20000000);
  prctl(PR_TASK_PERF_EVENTS_DISABLE);
  for (int i = 0; i < 4; i++) {
    uint64_t words[3];
    read(fds[i], words, sizeof words);
    WITHIN(words[0], 10000000, 10001000);
    EQUAL(words[0] * words[1] / words[2], count_of(pinned));
  }
  const int second = open_on(INSTRUCTIONS(.disabled = 0), 0, pinned);
  FAILS(try_open(INSTRUCTIONS(), 0, pinned), EINVAL);
  enable(pinned);
  const int third = open_own(INSTRUCTIONS(.pinned = 1, .disabled = 0));
  EQUAL(read(third, fds, sizeof fds), 0);
  close(second);
  enable(third);
  CHECK(count_of(third) != 0);
}
