// What exec passes on, and how it fails. It runs in a directory of its own.
#include <sys/auxv.h>
#include <sys/prctl.h>
#include "show.h"

static const char* file_with(const char* name, const char* text, int mode) {
  unlink(name);
  const int fd = open(name, O_WRONLY | O_CREAT, mode);
  write(fd, text, strlen(text));
  close(fd);
  return name;
}

static char* arguments[] = {"first", "show", "", "two words", NULL};
static char* environment[] = {"SHOW=1", "no equals sign", "", NULL};

static void nested_scripts(void) {
  file_with("inner", "#!  ./self   show  this \t\nignored", 0755);
  execve(file_with("outer", "#!./inner", 0755), arguments, environment);
}

static void by_descriptor(void) { fexecve(open("self", O_PATH | O_CLOEXEC), arguments, environment); }

static void script_under_a_directory(void) {
  syscall(SYS_execveat, open(".", O_PATH), "inner", arguments, environment, 0);
}

static void no_arguments(void) { syscall(SYS_execve, "self", NULL, environment); }

static void from_vfork(void) {
  static int error;
  if (vfork() == 0) {
    execve("missing", arguments, environment);
    error = errno;
    execve("self", arguments, environment);
  }
  wait(NULL);
  SHOW(error);
}

int main(int argc, char** argv, char** given) {
  if (getenv("SHOW")) {
    char name[16];
    prctl(PR_GET_NAME, name);
    // Kernels differ in what they call a program that was started by descriptor.
    dprintf(1, "%s as %s:", (char*)getauxval(AT_EXECFN), strcmp(name, "outer") ? "-" : name);
    for (int i = 0; i < argc; i++) dprintf(1, " [%s]", argv[i]);
    for (; *given; given++) dprintf(1, " {%s}", *given);
    dprintf(1, "\n");
    return 0;
  }
  unlink("self");
  symlink(argv[0], "self");
  static char long_argument[200000];
  memset(long_argument, 'x', sizeof long_argument - 1);
  SHOW(execve("", arguments, environment));
  SHOW(execve(".", arguments, environment));
  SHOW(execve("self/below", arguments, environment));
  SHOW(execve(file_with("plain", "#!/bin/sh\n", 0644), arguments, environment));
  SHOW(execve(file_with("text", "echo\n", 0755), arguments, environment));
  SHOW(execve(file_with("cut", "\177ELF", 0755), arguments, environment));
  SHOW(execve(file_with("orphan", "#!/missing\n", 0755), arguments, environment));
  SHOW(execve(file_with("loop", "#!./loop\n", 0755), arguments, environment));
  SHOW(execve("self", (char*[]){long_argument, NULL}, environment));
  SHOW(syscall(SYS_execve, 8, arguments, environment));
  SHOW(syscall(SYS_execve, "self", 8, environment));
  SHOW(execve("self", (char*[]){(char*)8, NULL}, environment));
  SHOW(syscall(SYS_execveat, AT_FDCWD, "self", arguments, environment, AT_SYMLINK_NOFOLLOW));
  IN_CHILD(nested_scripts);
  IN_CHILD(by_descriptor);
  IN_CHILD(script_under_a_directory);
  IN_CHILD(no_arguments);
  IN_CHILD(from_vfork);
}
