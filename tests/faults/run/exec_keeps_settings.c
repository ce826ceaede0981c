// An exec keeps long seccomp filters and a disabled time-stamp counter. It works under a Landlock rule that
// allows the program's own file alone, and that rule forbids executing any other.
// flags: -static
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))

static void caught(int signal) { _exit(write(1, "ok\n", 3) != 3); }

static void forbid(int number) {
  enum { kLength = 3000 };
  static struct sock_filter steps[kLength];
  for (int i = 0; i < kLength; i++) steps[i] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0);
  steps[kLength - 3] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
  steps[kLength - 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM);
  steps[kLength - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){kLength, steps}) == 0);
}

static void allow_only(const char *program) {
  struct landlock_ruleset_attr handled = {LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE};
  int rules = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
  if (rules < 0) return;
  struct landlock_path_beneath_attr rule = {handled.handled_access_fs, open(program, O_PATH)};
  CHECK(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0);
  CHECK(syscall(SYS_landlock_restrict_self, rules, 0) == 0);
  CHECK(execl("/bin/false", "false", NULL) == -1 && errno == EACCES);
}

int main(int argc, char **argv) {
  const int forbidden[] = {SYS_execveat, SYS_memfd_create, SYS_getppid};
  if (argc == 2) {
    for (int i = 0; i < 3; i++) CHECK(syscall(forbidden[i], 0, 0, 0, 0, 0) == -1 && errno == EDOM);
    int mode;
    CHECK(prctl(PR_GET_TSC, &mode) == 0 && mode == PR_TSC_SIGSEGV);
    signal(SIGSEGV, caught);
    return __builtin_ia32_rdtsc(), 1;
  }
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  allow_only(argv[0]);
  for (int i = 0; i < 3; i++) forbid(forbidden[i]);
  CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
  execl(argv[0], argv[0], "again", NULL);
  err(1, "exec");
}
