// Each program here prints what it observes. A test compares that with the native run.
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(expression) show(#expression, (errno = 0, (long)(expression)))

static inline void show(const char* what, long value) {
  dprintf(1, "%s = %ld%s%s\n", what, value, value == -1 ? " " : "", value == -1 ? strerror(errno) : "");
}

#define IN_CHILD(function) in_child(#function, function)

static inline void in_child(const char* name, void (*function)(void)) {
  int status = 0;
  const pid_t child = fork();
  if (child == 0) {
    function();
    _exit(0);
  }
  waitpid(child, &status, 0);
  dprintf(1, "%s ends with %#x\n", name, status & ~WCOREFLAG);
}
