// Checks that a program which has forbidden itself all access to files can still map one and fork.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  const int file = memfd_create("file", 0);
  write(file, "\5", 1);
  const long version = syscall(SYS_landlock_create_ruleset, 0, 0, LANDLOCK_CREATE_RULESET_VERSION);
  const struct landlock_ruleset_attr all = {.handled_access_fs = (1 << (version >= 3 ? 15 : 13)) - 1};
  const int ruleset = syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (syscall(SYS_landlock_restrict_self, ruleset, 0) != 0) errx(77, "no Landlock");
  if (open("/bin/sh", O_RDONLY) >= 0) return 1;
  const char* byte = mmap(0, 1, PROT_READ, MAP_PRIVATE, file, 0);
  if (fork() == 0) _exit(*byte);
  int status;
  if (wait(&status) < 0 || status != 5 << 8) return 2;
  puts("ok");
}
