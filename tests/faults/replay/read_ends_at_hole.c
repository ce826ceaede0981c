// Checks reads into buffers that run into a hole, in one thread and beside another. The kernel writes more than it
// counts, and keeps what it could not deliver.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
enum { PAGE = 4096 };

static char data[3 * PAGE];

// The last `size` bytes before a page that cannot be written.
static char* edge(size_t size, int protection) {
  char* memory = mmap(0, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + 3 * PAGE, PAGE, protection);
  return memory + 3 * PAGE - size;
}

// A replay that lacks a byte prints something else.
static void show(const char* bytes, size_t size) {
  long sum = 0;
  for (size_t i = 0; i < size; i++) sum += bytes[i];
  printf("%ld\n", sum);
}

static void read_a_pipe(int protection) {
  int ends[2];
  CHECK(pipe(ends) == 0 && write(ends[1], data, 2 * PAGE) == 2 * PAGE);
  char* buffer = edge(PAGE + 1000, protection);
  CHECK(read(ends[0], buffer, 2 * PAGE) == PAGE);
  show(buffer, PAGE + 1000);
  close(ends[1]);
  CHECK(read(ends[0], edge(PAGE, protection), PAGE) == PAGE);
}

static void receive_messages(void) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  for (int i = 0; i < 2; i++) CHECK(write(ends[1], data, 2000) == 2000);
  struct iovec pieces[] = {{edge(2000, PROT_NONE), 2000}, {edge(1000, PROT_NONE), 2000}};
  struct mmsghdr messages[] = {{{.msg_iov = pieces, .msg_iovlen = 1}}, {{.msg_iov = pieces + 1, .msg_iovlen = 1}}};
  CHECK(recvmmsg(ends[0], messages, 2, 0, 0) == 1);
  show(pieces[1].iov_base, 1000);

  // Now it is the array that ends too soon.
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && write(ends[1], data, 100) == 100);
  struct mmsghdr* last = memcpy(edge(sizeof *last, PROT_NONE), messages, sizeof *last);
  CHECK(recvmmsg(ends[0], last, 2, 0, 0) == 1 && last->msg_len == 100);
}

// Direct I/O overwrites the rest of the file's last block.
static void read_directly(void) {
  const int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
  if (write(file, data, 100) != 100 || fcntl(file, F_SETFL, O_DIRECT) != 0) return;
  char* buffer = memset(edge(PAGE, PROT_NONE), 9, PAGE);
  if (pread(file, buffer, PAGE, 0) == 100) show(buffer, PAGE);
}

static void* idle(void* unused) { return pause(), unused; }

int main(void) {
  memset(data, 7, sizeof data);
  for (int round = 0; round < 2; round++) {
    read_a_pipe(PROT_NONE);
    read_a_pipe(PROT_READ);
    receive_messages();
    read_directly();
    pthread_t other;
    pthread_create(&other, 0, idle, 0);
  }
  puts("ok");
}
