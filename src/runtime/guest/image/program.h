// Decides what an exec would run, while it can still fail with an errno.
#pragma once

#include <string>
#include <vector>

#include "runtime/guest/image/elf_file.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

struct ProgramPath {
  int directory;
  std::string path;
  int flags = 0;  // of execveat

  // What the program is told that it was started as.
  std::string shown() const;
};

struct Program {
  ThreadFd file;     // closed on exec
  std::string path;  // the file's, for messages
  // For a script, these stand in for argv[0].
  std::vector<std::string> leading_arguments;
  // If there is one, the kernel must run the program itself.
  std::string_view reason_to_run_natively;
  std::optional<ElfProblem> problem;
  bool truncated = false;
};

struct ExecFailure {
  long error;
  std::string interpreter;  // if it is an interpreter that fails
};

Result<ElfFile, ElfProblem> read_elf(Thread& thread, int fd);
Result<Program, ExecFailure> find_program(Thread& thread, const ProgramPath& where);

}  // namespace skidless::guest
