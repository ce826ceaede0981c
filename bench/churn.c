// Starts many threads or processes, to show whether their cost grows faster than their number.
//
//     churn threads N    all alive at once
//     churn forks N      one after another
//     churn execs N      the same, and each runs /bin/true
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t all_started;

static void* meet(void* unused) {
  pthread_barrier_wait(&all_started);
  return unused;
}

static int threads(int count) {
  pthread_t ids[count];
  pthread_barrier_init(&all_started, NULL, count);
  for (int i = 0; i < count; i++) {
    if (pthread_create(&ids[i], NULL, meet, NULL) != 0) return 1;
  }
  for (int i = 0; i < count; i++) pthread_join(ids[i], NULL);
  return 0;
}

static int processes(int count, int with_exec) {
  for (int i = 0; i < count; i++) {
    const pid_t child = fork();
    if (child == 0) _exit(with_exec ? execl("/bin/true", "true", NULL) : 0);
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0) return 1;
  }
  return 0;
}

int main(int argc, char** argv) {
  const int count = argc == 3 ? atoi(argv[2]) : 0;
  if (count > 0 && strcmp(argv[1], "threads") == 0) return threads(count);
  if (count > 0 && strcmp(argv[1], "forks") == 0) return processes(count, 0);
  if (count > 0 && strcmp(argv[1], "execs") == 0) return processes(count, 1);
  fputs("usage: churn threads|forks|execs N\n", stderr);
  return 2;
}
