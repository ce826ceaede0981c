#include "runtime/guest/image/program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/own_memory.h"
#include "common/abi/syscalls.h"
#include "runtime/guest/files.h"
#include "runtime/guest/image/text_busy.h"
#include "runtime/guest/syscalls/proc_files.h"

namespace skidless::guest {
namespace {

constexpr int kMaxScripts = 5;
constexpr size_t kScriptHeadSize = 256;
constexpr std::string_view kBlanks = " \t";

// From Linux 6.14 on, the kernel can make all of its checks without an exec. Returns EINVAL before that.
long check_by_kernel(Thread& thread, const ProgramPath& where) {
  const std::array<const char*, 2> arguments{"", nullptr};
  return thread.syscall(SYS_execveat, where.directory, where.path.c_str(), arguments.data(), nullptr,
                        where.flags | abi::kAtExecveCheck);
}

long check_permission(Thread& thread, const ProgramPath& where) {
  // From Linux 6.8 on, an exec opens its file, under the security modules' rules, before it reads its
  // arguments.
  constexpr uint64_t kBadArguments = UINT64_MAX;
  long result =
      thread.syscall(SYS_execveat, where.directory, where.path.c_str(), kBadArguments, nullptr, where.flags);
  if (result == -EACCES || result == -ETXTBSY) return result;
  result =
      thread.syscall(SYS_faccessat2, where.directory, where.path.c_str(), X_OK, where.flags | AT_EACCESS);
  // Some containers' filters do not know that call.
  if (result != -ENOSYS && result != -EPERM) return result;
  return where.path.empty() ? 0 : thread.syscall(SYS_faccessat, where.directory, where.path.c_str(), X_OK);
}

// The descriptor is empty if the file may be run but not read.
Result<ThreadFd, long> open_executable(Thread& thread, const ProgramPath& where, struct stat& status) {
  if (const long error =
          thread.syscall(SYS_newfstatat, where.directory, where.path.c_str(), &status, where.flags);
      error < 0)
    return error;
  if (!S_ISREG(status.st_mode)) return long{S_ISLNK(status.st_mode) ? -ELOOP : -EACCES};
  const long verdict = check_by_kernel(thread, where);
  const bool is_old_kernel = verdict == -EINVAL;
  if (const long error = is_old_kernel ? check_permission(thread, where) : verdict; error < 0) return error;
  const std::string path =
      where.path.empty() ? fmt::format("/proc/thread-self/fd/{}", where.directory) : where.path;
  long fd = thread.syscall(SYS_openat, where.directory, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd == -ENOENT && where.path.empty())
    fd = thread.syscall(SYS_fcntl, where.directory, F_DUPFD_CLOEXEC, 0);
  if (fd < 0 && fd != -EACCES) return fd;
  ThreadFd file(thread, fd);
  if (is_old_kernel && file && is_open_for_writing(thread, file.get())) return long{-ETXTBSY};
  return file;
}

// The interpreter of a #! line, and its one argument if there is any.
std::vector<std::string> script_command(Thread& thread, int fd) {
  std::array<char, kScriptHeadSize> head{};
  thread.syscall(SYS_pread64, fd, head.data(), head.size(), 0);
  std::string_view line(head.data(), head.size());
  if (!line.starts_with("#!")) return {};
  // The kernel drops blanks before a newline, but not before the zeros that pad a short file.
  const size_t end = line.find_first_of(std::string_view("\n\0", 2));
  const bool is_cut = end == std::string_view::npos;
  const bool keeps_blanks = end < head.size() - 1 && line[end] == '\0';
  line = line.substr(2, end - 2);
  line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
  if (is_cut && line.find_first_of(kBlanks) == std::string_view::npos) return {};
  if (is_cut) line.remove_suffix(1);
  if (!keeps_blanks) line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
  if (line.empty()) return {};

  const size_t name_end = line.find_first_of(kBlanks);
  std::vector<std::string> command{std::string(line.substr(0, name_end))};
  if (name_end != std::string_view::npos)
    command.emplace_back(line.substr(std::min(line.find_first_not_of(kBlanks, name_end), line.size())));
  return command;
}

bool is_a_runtime(const ElfFile& elf) {
  return elf.header.e_type == ET_EXEC && own_memory::kRange.contains({elf.header.e_entry});
}

std::string_view reason_to_run_natively(Thread& thread, int fd, const ElfFile& elf,
                                        const struct stat& status) {
  if ((status.st_mode & S_ISUID) != 0) return "it is setuid";
  if ((status.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP)) return "it is setgid";
  if (thread.syscall(SYS_fgetxattr, fd, "security.capability", nullptr, 0) > 0)
    return "it has file capabilities";
  if (is_a_runtime(elf)) return "it is another run of skidless";
  return {};
}

std::optional<ExecFailure> check_elf_interpreter(Thread& thread, const std::string& path) {
  struct stat status {};
  const auto file = open_executable(thread, {AT_FDCWD, path}, status);
  if (!file) return ExecFailure{file.error(), path};
  if (!*file) return ExecFailure{-EACCES, path};
  if (status.st_size < static_cast<off_t>(sizeof(Elf64_Ehdr))) return ExecFailure{-EIO, path};
  if (!read_elf(thread, file->get())) return ExecFailure{-ELIBBAD, path};
  return std::nullopt;
}

Result<Program, ExecFailure> inspect(Thread& thread, Program program, const struct stat& status) {
  const auto elf = read_elf(thread, program.file.get());
  if (!elf) {
    program.problem = elf.error();
    program.reason_to_run_natively =
        elf.error() == ElfProblem::Is32Bit ? "it is a 32-bit program" : "it is no x86-64 program";
    return program;
  }
  program.truncated = elf->truncated;
  program.reason_to_run_natively = reason_to_run_natively(thread, program.file.get(), *elf, status);
  if (!elf->interpreter.empty() && program.reason_to_run_natively.empty()) {
    if (auto failure = check_elf_interpreter(thread, elf->interpreter)) return *failure;
  }
  return program;
}

// A script's interpreter opens it by name, after the exec has closed such a descriptor.
bool is_lost_at_exec(Thread& thread, const ProgramPath& where) {
  return where.shown() != where.path &&
         (thread.syscall(SYS_fcntl, where.directory, F_GETFD) & FD_CLOEXEC) != 0;
}

}  // namespace

std::string ProgramPath::shown() const {
  if (directory == AT_FDCWD || path.starts_with('/')) return path;
  return path.empty() ? fmt::format("/dev/fd/{}", directory) : fmt::format("/dev/fd/{}/{}", directory, path);
}

Result<ElfFile, ElfProblem> read_elf(Thread& thread, int fd) {
  struct stat file {};
  thread.syscall(SYS_fstat, fd, &file);
  const auto read_at = [&](void* to, size_t size, uint64_t offset) {
    return thread.syscall(SYS_pread64, fd, to, size, offset);
  };
  return ElfFile::parse(read_at, file.st_size);
}

Result<Program, ExecFailure> find_program(Thread& thread, const ProgramPath& where) {
  Program program;
  ProgramPath next = where;
  for (int scripts = 0; scripts <= kMaxScripts; scripts++) {
    program.path = next.shown();
    next.path = program_behind_exe_link(thread, next.directory, next.path).value_or(next.path);
    struct stat status {};
    auto file = open_executable(thread, next, status);
    if (!file) return ExecFailure{file.error(), scripts == 0 ? "" : program.path};
    program.file = std::move(*file);
    if (!program.file) {
      program.reason_to_run_natively =
          (status.st_mode & S_ISUID) != 0 ? "it is setuid" : "it may not be read";
      return program;
    }
    const std::vector<std::string> command = script_command(thread, program.file.get());
    if (command.empty()) return inspect(thread, std::move(program), status);
    if (scripts == 0 && is_lost_at_exec(thread, where)) return ExecFailure{-ENOENT};

    std::vector<std::string>& leading = program.leading_arguments;
    if (scripts == 0) leading.push_back(program.path);
    leading.insert(leading.begin(), command.begin(), command.end());
    next = {AT_FDCWD, command[0]};
  }
  return ExecFailure{-ELOOP};
}

}  // namespace skidless::guest
