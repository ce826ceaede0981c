// No descriptor is open but the program's own, and it can have any number.
#include <dirent.h>
#include <sys/resource.h>
#include "show.h"

static int count_open(void) {
  int open = 0;
  for (int fd = 0; fd < 2000; fd++) open += fcntl(fd, F_GETFD) >= 0;
  return open;
}

static int count_listed(const char* directory) {
  int listed = 0;
  DIR* listing = opendir(directory);
  while (readdir(listing)) listed++;
  closedir(listing);
  return listed;
}

static void* nothing(void* argument) { return argument; }

static void overwrite_and_go_on(void) {
  for (int fd = 1000; fd < 1024; fd++) dup2(0, fd);
  SHOW(count_open());
  pthread_t thread;
  SHOW(pthread_create(&thread, NULL, nothing, NULL) + pthread_join(thread, NULL));
  execl("/proc/self/exe", "again", "count", NULL);
}

static void fill_a_small_table(void) {
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 2000});
  execl("/proc/self/exe", "again", "count", "fill", NULL);
}

int main(int argc, char** argv) {
  (void)argv;
  SHOW(count_open());
  SHOW(count_listed("/proc/self/fd"));
  SHOW(count_listed("/proc/thread-self/fdinfo"));
  while (argc > 2 && dup(0) >= 0) {
  }
  SHOW(count_open());
  if (argc > 1) return 0;
  IN_CHILD(overwrite_and_go_on);
  IN_CHILD(fill_a_small_table);
}
