// Checks that /proc never shows a thread or process that spins as sleeping.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int* spinner;

static void* spin(void* unused) {
  for (const int self = gettid();;) *spinner = self;
}

// A few times is allowed, for a lock in the kernel.
static int sleeps(void) {
  while (*spinner == 0) usleep(100);
  int times = 0;
  for (int i = 0; i < 20; i++) {
    char text[512];
    sprintf(text, "/proc/%d/stat", *spinner);
    const int file = open(text, O_RDONLY);
    // Under record, the other is waiting for its turn by the end of this.
    for (volatile int j = 0; j < 3000000; j++) continue;
    text[read(file, text, sizeof text - 1)] = 0;
    close(file);
    times += strrchr(text, ')')[2] == 'S';
  }
  return times > 5;
}

int main(void) {
  spinner = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const int child = fork();
  if (child == 0) spin(0);
  const int process_sleeps = sleeps();
  kill(child, SIGKILL);
  wait(0);
  *spinner = 0;
  pthread_t thread;
  pthread_create(&thread, 0, spin, 0);
  if (process_sleeps || sleeps()) return 1;
  puts("ok");
}
