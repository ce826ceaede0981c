// Checks that ThreadSanitizer reports a race in a child, and passes threads that take a lock.
// flags: -fsanitize=thread
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long sum;
static int has_begun;

static void* add(void* locks) {
  for (int i = 0; i < 1000; i++) {
    if (locks) pthread_mutex_lock(&mutex);
    sum++;
    if (locks) pthread_mutex_unlock(&mutex);
  }
  __atomic_store_n(&has_begun, 1, __ATOMIC_RELAXED);
  return 0;
}

static void add_in_two_threads(void* locks) {
  pthread_t thread;
  pthread_create(&thread, 0, add, locks);
  // A race in the same instant can escape it.
  while (!locks && !__atomic_load_n(&has_begun, __ATOMIC_RELAXED)) usleep(100);
  add(locks);
  pthread_join(thread, 0);
}

int main(void) {
  int ends[2];
  pipe(ends);
  if (fork() == 0) {
    dup2(ends[1], 2);
    add_in_two_threads(0);
    exit(0);
  }
  close(ends[1]);
  static char text[1 << 16];
  fread(text, 1, sizeof text - 1, fdopen(ends[0], "r"));
  wait(0);
  if (!strstr(text, "data race")) return fputs(text, stdout), 1;
  add_in_two_threads(&mutex);
  if (sum != 2000) return 2;
  puts("ok");
}
