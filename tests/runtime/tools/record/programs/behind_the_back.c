// Calls with which the kernel writes to memory while the program runs.
#include "cases.h"

#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

static pthread_mutex_t *mutex;
static long order;

static void make_mutex(int robustness) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, robustness);
  CHECK(pthread_mutex_init(mutex = map(PAGE, RW, MAP_SHARED, -1), &kind) == 0);
}

static void *time_out_then_lock(void *has_timed_out) {
  struct timespec soon;
  clock_gettime(CLOCK_REALTIME, &soon);
  CHECK(pthread_mutex_timedlock(mutex, &soon) == ETIMEDOUT && pthread_mutex_trylock(mutex) == EBUSY);
  *(volatile int *)has_timed_out = 1;
  for (int i = 0; i < 200; i++) {
    CHECK(pthread_mutex_lock(mutex) == 0);
    long before = order;
    sched_yield();
    order = before + 1;
    CHECK(pthread_mutex_unlock(mutex) == 0);
  }
  return NULL;
}

static void pi_handed_over(void) {
  make_mutex(PTHREAD_MUTEX_STALLED);
  CHECK(pthread_mutex_lock(mutex) == 0);
  volatile int timed_out[3] = {0};
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) threads[i] = start(time_out_then_lock, (void *)&timed_out[i]);
  while (!timed_out[0] || !timed_out[1] || !timed_out[2]) usleep(100);
  CHECK(pthread_mutex_unlock(mutex) == 0);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  CHECK(order == 600);
}

static void pi_owner_dies(void) {
  make_mutex(PTHREAD_MUTEX_ROBUST);
  for (int is_killed = 0; is_killed < 2; is_killed++) {
    volatile int *has_it = map(PAGE, RW, MAP_SHARED, -1);
    pid_t child = fork();
    if (child == 0) {
      *has_it = pthread_mutex_lock(mutex) == 0;
      usleep(20000);
      is_killed ? raise(SIGKILL) : _exit(0);
    }
    while (!*has_it) usleep(100);
    CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD && pthread_mutex_consistent(mutex) == 0);
    CHECK(pthread_mutex_unlock(mutex) == 0 && wait(NULL) == child);
  }
}

static aio_context_t aio;

static void *collect_two(void *events) {
  CHECK(syscall(SYS_io_getevents, aio, 2, 2, events, NULL) == 2);
  return NULL;
}

static void aio_across_threads(void) {
  if (syscall(SYS_io_setup, 8, &aio) != 0) exit(77);
  long sent = random_word(), received = 0;
  int fd = fileno(tmpfile()), counter = eventfd(0, 0);
  struct io_event events[2];
  CHECK(syscall(SYS_io_getevents, aio, 1, 2, events, &(struct timespec){0, 1000}) == 0);
  pthread_t collector = start(collect_two, events);
  struct iocb put = {1, .aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = fd, .aio_buf = (long)&sent, .aio_nbytes = 8};
  struct iocb get = {2, .aio_lio_opcode = IOCB_CMD_PREADV, .aio_fildes = fd, .aio_nbytes = 1,
                     .aio_buf = (long)&(struct iovec){&received, 8}, .aio_flags = IOCB_FLAG_RESFD, .aio_resfd = counter};
  struct iocb bad = {.aio_fildes = 999};
  CHECK(syscall(SYS_io_submit, aio, 3, (struct iocb *[]){&put, &get, &bad}) == 2);
  CHECK(syscall(SYS_io_submit, aio, 1, (struct iocb *[]){&bad}) == -1 && errno == EBADF);
  pthread_join(collector, NULL);
  eventfd_t count;
  CHECK(events[1].data == 2 && events[1].res == 8 && received == sent && eventfd_read(counter, &count) == 0);
  CHECK(syscall(SYS_io_destroy, aio) == 0 && syscall(SYS_io_destroy, aio) == -1);
  printf("%lx\n", received);
}

static void patch_another_process(void) {
  static volatile long flag, words[3000 * 2];
  int ready[2];
  CHECK(pipe(ready) == 0);
  pid_t child = fork();
  if (child == 0) {
    long spins = 0, sum = 0;
    CHECK(write(ready[1], "", 1) == 1);
    while (flag == 0) spins++;
    for (int i = 0; i < 3000; i++) sum += words[2 * i];
    printf("%lx %lx after %ld spins\n", flag, sum, spins);
    _exit(sum != 3000 * (flag >> 20));
  }
  long word = random_word(), part = word >> 20;
  char path[64];
  sprintf(path, "/proc/%d/mem", child);
  int fd = open(path, O_RDWR);
  CHECK(read(ready[0], path, 1) == 1);
  if (fd < 0) kill(child, SIGKILL), exit(77);
  for (int i = 0; i < 3000; i++) CHECK(pwrite(fd, &part, 8, (long)&words[2 * i]) == 8);
  struct iovec from = {&word, 8}, to = {(void *)&flag, 8};
  CHECK(process_vm_writev(child, &from, 1, &to, 1, 0) == 8);
  reap(child);
  CHECK(flag == 0 && process_vm_writev(getpid(), &from, 1, &to, 1, 0) == 8 && flag == word);
}

static struct io_uring_params params;
static int ring;
static char *rings;
static struct io_uring_sqe *entries;
#define WORD(offset) (*(volatile unsigned *)(rings + params.offset))

static void make_ring(int size) {
  if ((ring = syscall(SYS_io_uring_setup, size, &params)) < 0) exit(77);
  rings = mmap(NULL, params.sq_off.array + 4 * size, RW, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  entries = mmap(NULL, size * sizeof *entries, RW, MAP_SHARED, ring, IORING_OFF_SQES);
  CHECK(rings != MAP_FAILED && entries != MAP_FAILED);
}

#define ASK(data, operation, ...) ask((struct io_uring_sqe){.user_data = data, .opcode = IORING_OP_##operation, __VA_ARGS__})
static void ask(struct io_uring_sqe entry) {
  unsigned slot = WORD(sq_off.tail) & WORD(sq_off.ring_mask), index = params.sq_entries - 1 - slot;
  entries[index] = entry;
  ((unsigned *)(rings + params.sq_off.array))[slot] = index;
  __atomic_fetch_add(&WORD(sq_off.tail), 1, __ATOMIC_RELEASE);
}

static void enter(int wanted) {
  int count = WORD(sq_off.tail) - WORD(sq_off.head);
  CHECK(syscall(SYS_io_uring_enter, ring, count, wanted, IORING_ENTER_GETEVENTS, NULL, 0) == count);
}

// By user data.
static int results[64];

static void consume(int count) {
  for (int i = 0; i < count; i++) {
    while (WORD(cq_off.head) == WORD(cq_off.tail)) enter(1);
    struct io_uring_cqe *done = (struct io_uring_cqe *)(rings + params.cq_off.cqes);
    done += WORD(cq_off.head) & WORD(cq_off.ring_mask);
    results[done->user_data] = done->res;
    __atomic_fetch_add(&WORD(cq_off.head), 1, __ATOMIC_RELEASE);
  }
}

static void ring_linked_copy(void) {
  make_ring(8);
  char text[17], copy[17] = "";
  sprintf(text, "%015lx\n", random_word() & 0xfffffffffffffff);
  ASK(1, OPENAT, .fd = AT_FDCWD, .addr = (long)"file", .open_flags = O_RDWR | O_CREAT | O_TRUNC, .len = 0600);
  consume(1);
  int fd = results[1];
  CHECK(syscall(SYS_io_uring_register, ring, IORING_REGISTER_FILES, (int[]){fd, 1}, 2) == 0);
  struct statx status;
  ASK(2, WRITE, .flags = IOSQE_IO_LINK, .fd = fd, .addr = (long)text, .len = 16);
  ASK(3, READV, .flags = IOSQE_IO_LINK | IOSQE_FIXED_FILE, .addr = (long)&(struct iovec){copy, 16}, .len = 1);
  ASK(4, WRITE, .flags = IOSQE_IO_LINK | IOSQE_FIXED_FILE, .fd = 1, .off = -1, .addr = (long)copy, .len = 16);
  ASK(5, WRITE, .flags = IOSQE_IO_LINK, .fd = fd, .off = 16, .addr = (long)copy, .len = 16);
  ASK(6, STATX, .fd = AT_FDCWD, .addr = (long)"file", .len = STATX_SIZE, .addr2 = (long)&status);
  consume(5);
  CHECK(results[4] == 16 && strcmp(text, copy) == 0 && status.stx_size == 32);
  CHECK(pread(fd, copy, 16, 16) == 16 && strcmp(text, copy) == 0);
  ASK(7, CLOSE, .fd = fd);
  consume(1);
  CHECK(results[7] == 0 && close(fd) == -1);
}

static void ring_sockets(void) {
  make_ring(8);
  struct sockaddr_un address = {AF_UNIX, "socket"}, peer = {0};
  socklen_t size = sizeof peer;
  int server = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
  unlink("socket");
  CHECK(bind(server, &address, sizeof address) == 0 && listen(server, 1) == 0);
  ASK(1, ACCEPT, .fd = server, .addr = (long)&peer, .addr2 = (long)&size);
  ASK(2, CONNECT, .fd = client, .addr = (long)&address, .off = sizeof address);
  consume(2);
  CHECK(results[1] > 0 && results[2] == 0 && peer.sun_family == AF_UNIX && size == 2);
  long sent = random_word(), received = 0, never = 5;
  struct msghdr message = {.msg_iov = &(struct iovec){&received, 8}, .msg_iovlen = 1, .msg_flags = -1};
  struct __kernel_timespec soon = {0, 1000000};
  ASK(3, RECVMSG, .fd = results[1], .addr = (long)&message, .len = 1);
  ASK(4, SEND, .fd = client, .addr = (long)&sent, .len = 8);
  ASK(5, RECV, .flags = IOSQE_IO_LINK, .fd = client, .addr = (long)&never, .len = 8);
  ASK(6, LINK_TIMEOUT, .addr = (long)&soon, .len = 1);
  ASK(7, POLL_ADD, .fd = server, .poll_events = POLLIN);
  ASK(8, TIMEOUT, .addr = (long)&soon, .len = 1);
  consume(5);
  ASK(9, ASYNC_CANCEL, .addr = 7);
  consume(2);
  CHECK(received == sent && message.msg_flags == 0 && results[5] == -ECANCELED && never == 5);
  CHECK(results[7] == -ECANCELED && results[8] == -ETIME && results[9] == 0);
  printf("%lx\n", received);
}

// The program never enters the ring for its completions.
static void ring_wakes_an_eventfd(void) {
  make_ring(4);
  int counter = eventfd(0, 0), ends[2];
  long received = 0, spins = 0;
  CHECK(pipe(ends) == 0 && syscall(SYS_io_uring_register, ring, IORING_REGISTER_EVENTFD, &counter, 1) == 0);
  ASK(1, READ, .fd = ends[0], .off = -1, .addr = (long)&received, .len = 8);
  enter(0);
  pid_t child = fork();
  if (child == 0) _exit(usleep(5000) != 0 || write(ends[1], &(long){random_word()}, 8) != 8);
  eventfd_t count;
  CHECK(eventfd_read(counter, &count) == 0 && WORD(cq_off.tail) == 1 && received != 0);
  CHECK(poll(&(struct pollfd){ring, POLLIN}, 1, 0) == 1);
  consume(1);
  CHECK(poll(&(struct pollfd){ring, POLLIN}, 1, 0) == 0);
  reap(child);
  ASK(2, TIMEOUT, .addr = (long)&(struct __kernel_timespec){0, 2000000}, .len = 1);
  enter(0);
  while (WORD(cq_off.tail) == 1) spins++;
  printf("%lx after %ld spins\n", received, spins);
}

static void ring_overflows(void) {
  make_ring(2);
  int fd = open("/dev/urandom", O_RDONLY);
  long words[20] = {0};
  for (int i = 0; i < 20; i++) ASK(i, READ, .fd = fd, .addr = (long)&words[i], .len = 8), enter(0);
  consume(20);
  for (int i = 0; i < 20; i++) CHECK(results[i] == 8 && printf("%lx\n", words[i]) > 2);
}

static void ring_polled_by_the_kernel(void) {
  params.flags = IORING_SETUP_SQPOLL;
  make_ring(2);
  long word = 0;
  ASK(1, READ, .fd = open("/dev/urandom", O_RDONLY), .addr = (long)&word, .len = 8);
  while (WORD(cq_off.tail) == 0) {
    if (WORD(sq_off.flags) & IORING_SQ_NEED_WAKEUP) syscall(SYS_io_uring_enter, ring, 0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0);
  }
  CHECK(word != 0 && printf("%lx\n", word) > 0);
}

// Only in a recording.
static void ring_refusals(void) {
  make_ring(4);
  CHECK(syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){.flags = IORING_SETUP_SQE128}) == -1);
  int fd = fileno(tmpfile());
  ASK(1, MADVISE, .addr = (long)map(PAGE, PROT_READ, MAP_SHARED, fd), .len = PAGE);
  consume(1);
  ASK(2, READ, .flags = IOSQE_BUFFER_SELECT, .fd = fd, .len = 8);
  consume(1);
  ASK(3, WRITE, .fd = fd, .addr = (long)"text", .len = 4);
  consume(1);
  CHECK(results[1] == -EINVAL && results[2] == -EINVAL && results[3] == -EINVAL);
}

int main(int argc, char **argv) {
  setbuf(stdout, NULL);
  CASE(pi_handed_over);
  CASE(pi_owner_dies);
  CASE(aio_across_threads);
  CASE(patch_another_process);
  CASE(ring_linked_copy);
  CASE(ring_sockets);
  CASE(ring_wakes_an_eventfd);
  CASE(ring_overflows);
  CASE(ring_polled_by_the_kernel);
  CASE(ring_refusals);
  return 2;
}
