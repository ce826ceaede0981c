// Checks that AddressSanitizer reports an overflow and a leak in children, and passes a clean program.
// flags: -fsanitize=address
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char* volatile block;

static void overflow(void) { (block = malloc(10))[10] = 1; }
static void leak(void) {
  for (int i = 0; i < 100; i++) block = malloc(10);
}
static void* idle(void* unused) { return pause(), unused; }

static int reports(void (*fault)(void), const char* words) {
  int ends[2];
  pipe(ends);
  if (fork() == 0) {
    dup2(ends[1], 2);
    pthread_t thread;
    pthread_create(&thread, 0, idle, 0);
    fault();
    exit(0);
  }
  close(ends[1]);
  static char text[1 << 16];
  text[fread(text, 1, sizeof text - 1, fdopen(ends[0], "r"))] = 0;
  int status;
  wait(&status);
  if (status != 0 && strstr(text, words)) return 1;
  return fputs(text, stdout), 0;
}

int main(void) {
  if (!reports(overflow, "heap-buffer-overflow") || !reports(leak, "detected memory leaks")) return 1;
  puts("ok");
}
