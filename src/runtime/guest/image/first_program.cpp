#include <fcntl.h>
#include <fmt/core.h>

#include "base/text.h"
#include "runtime/guest/files.h"
#include "runtime/guest/image/exec.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

constexpr int kCannotExecuteStatus = 126;
constexpr int kNotFoundStatus = 127;
constexpr std::string_view kShell = "/bin/sh";

Error cannot_run(std::string_view path, std::string cause, std::string remedy, int status) {
  return {fmt::format("cannot run '{}'", path), std::move(cause), std::move(remedy), status};
}

Error explain(std::string_view path, const ExecFailure& failure) {
  const bool missing = failure.error == -ENOENT || failure.error == -ENOTDIR;
  const int status = missing ? kNotFoundStatus : kCannotExecuteStatus;
  const std::string reason = describe_errno(failure.error);
  if (!failure.interpreter.empty()) {
    return cannot_run(path, fmt::format("its interpreter '{}': {}", failure.interpreter, reason),
                      "install the interpreter, or correct its name in the program", status);
  }
  return cannot_run(path, reason,
                    missing ? "check the path" : "check that it is a program and may be executed (chmod +x)",
                    status);
}

std::optional<Error> refusal_of(const Program& program) {
  if (program.problem == ElfProblem::Foreign) {
    return cannot_run(program.path, "it is an ELF file for another processor", "use a build for x86-64",
                      kOwnErrorStatus);
  }
  if (program.problem == ElfProblem::Damaged || program.truncated) {
    return cannot_run(program.path, "the ELF file is truncated or damaged, or is no program",
                      "build or copy it again", kOwnErrorStatus);
  }
  return std::nullopt;
}

bool looks_like_text(Thread& thread, int fd) {
  std::array<char, 128> head{};
  const std::string_view text(head.data(),
                              std::max(thread.syscall(SYS_pread64, fd, head.data(), head.size(), 0), 0L));
  return text.substr(0, text.find('\n')).find('\0') == std::string_view::npos;
}

// Each view is of a whole C string.
std::vector<const char*> pointers_to(const std::vector<std::string_view>& strings) {
  std::vector<const char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), &std::string_view::data);
  return pointers;
}

long run_natively(Thread& thread, const Handoff& handoff, const Program& program) {
  return exec_natively(thread, {AT_FDCWD, std::string(handoff.path)}, program,
                       pointers_to(handoff.arguments).data(), pointers_to(handoff.environment).data());
}

}  // namespace

Result<> find_first_program(Thread& thread, Handoff& handoff, std::vector<std::string>& keeps_strings) {
  auto program = find_program(thread, {AT_FDCWD, std::string(handoff.path)});
  if (program && program->problem == ElfProblem::NotElf && program->leading_arguments.empty() &&
      looks_like_text(thread, program->file.get())) {
    handoff.arguments[0] = std::exchange(handoff.path, kShell);
    handoff.arguments.insert(handoff.arguments.begin(), kShell);
    program = find_program(thread, {AT_FDCWD, std::string(kShell)});
  }
  if (!program) return explain(handoff.path, program.error());
  if (auto refusal = refusal_of(*program)) return *refusal;
  if (!program->reason_to_run_natively.empty())
    return explain(handoff.path, {run_natively(thread, handoff, *program)});

  if (!program->leading_arguments.empty()) {
    keeps_strings = std::move(program->leading_arguments);
    handoff.arguments.erase(handoff.arguments.begin());
    handoff.arguments.insert(handoff.arguments.begin(), keeps_strings.begin(), keeps_strings.end());
  }
  Inheritance& inheritance = handoff.inheritance;
  inheritance.program_fd = program->file.release();
  base_name(handoff.path).copy(inheritance.name.data(), inheritance.name.size() - 1);
  return {};
}

}  // namespace skidless::guest
