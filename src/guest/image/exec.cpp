#include "guest/image/exec.h"

#include <fcntl.h>
#include <linux/seccomp.h>

#include <climits>

#include "abi/syscalls.h"
#include "guest/calls/seccomp.h"
#include "guest/files.h"
#include "guest/image/handoff.h"
#include "guest/lifetime.h"
#include "guest/machine.h"
#include "guest/signals/settings.h"
#include "x86/guest_memory.h"

namespace skidless::guest {
namespace {

// More would not fit the kernel's limit of 6 MiB.
constexpr size_t kMostStrings = 6 * kMiB / sizeof(char*);

// The strings stay where they are: the kernel checks and copies them.
long append_pointers(GuestAddr array, std::vector<const char*>& pointers) {
  for (GuestAddr at = array; array.raw != 0; at = at + sizeof(char*)) {
    const auto pointer = x86::read_guest<const char*>(at);
    if (!pointer) return -EFAULT;
    if (*pointer == nullptr) break;
    if (pointers.size() == kMostStrings) return -E2BIG;
    pointers.push_back(*pointer);
  }
  return 0;
}

// The kernel ends the other threads wherever they are, so they are stopped first.
long replace_image(Thread& thread, const Call& call) {
  if (x86::CodeCache& cache = thread.machine.space.cache(); cache.has_one_thread())
    cache.save(layout::kEverywhere);
  park_other_threads(thread);
  for (Tool* tool : thread.machine.tools_unwinding()) tool->image_ending(thread);
  const long result = expose_signal_settings(thread) ? thread.perform(call) : kNotStarted;
  catch_faults(thread);
  release_other_threads(thread);
  return result;
}

// Outside the runtime, only the kernel can go on applying them.
long give_filters_to_kernel(Thread& thread) {
  for (const SeccompFilter* filter : filters_of(thread)) {
    const sock_fprog program{static_cast<uint16_t>(filter->program.size()),
                             const_cast<sock_filter*>(filter->program.data())};
    if (const long error = thread.call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program); error < 0)
      return error;
  }
  thread.seccomp = nullptr;
  return 0;
}

Inheritance inheritance_of(Thread& thread, const ProgramPath& where, int program_fd) {
  Inheritance inheritance{thread.own_fds->numbers(), program_fd, thread.cpu.slot_index(),
                          thread.machine.host_cpu};
  inheritance.heirloom = thread.heirloom;
  const std::string path = where.path.empty() ? path_of(thread, program_fd) : where.path;
  base_name(path).copy(inheritance.name.data(), inheritance.name.size() - 1);
  return inheritance;
}

long build_command_line(Thread& thread, const ExecRequest& request, const Program& program,
                        PendingExec& exec) {
  std::vector<const char*> given;
  if (const long error = append_pointers(request.arguments, given); error < 0) return error;
  if (given.empty()) given.push_back("");
  if (!program.leading_arguments.empty()) given.erase(given.begin());

  std::vector<std::span<const sock_filter>> filters;
  for (const SeccompFilter* filter : filters_of(thread)) filters.emplace_back(filter->program);
  exec.words = handoff_words(inheritance_of(thread, exec.where, program.file.get()), filters,
                             exec.where.shown(), program.leading_arguments.size() + given.size());
  exec.words.insert(exec.words.end(), program.leading_arguments.begin(), program.leading_arguments.end());
  for (const std::string& word : exec.words) exec.command_line.push_back(word.c_str());
  exec.command_line.insert(exec.command_line.end(), given.begin(), given.end());
  if (const long error = append_pointers(request.environment, exec.command_line); error < 0) return error;
  exec.command_line.push_back(nullptr);
  return 0;
}

// One of the two is set.
struct Route {
  ThreadFd translated;
  std::optional<counts::NoteIndex> uncounted;
};

Result<Route, long> choose_route(Thread& thread, const ExecRequest& request, PendingExec& exec) {
  auto program = find_program(thread, exec.where);
  if (!program) return program.error().error;
  if (!program->reason_to_run_natively.empty()) {
    return Route{.uncounted = thread.machine.ledger.add_note(counts::NoteKind::Uncounted, program->path,
                                                             program->reason_to_run_natively)};
  }
  if (const long error = build_command_line(thread, request, *program, exec); error < 0) return error;
  return Route{.translated = std::move(program->file)};
}

long attempt(Thread& thread, const ExecRequest& request, PendingExec& exec) {
  const auto route = choose_route(thread, request, exec);
  if (!route) return route.error();
  if (route->uncounted) {
    const long error = exec_natively(thread, exec.where, reinterpret_cast<const void*>(request.arguments.raw),
                                     reinterpret_cast<const void*>(request.environment.raw));
    thread.machine.ledger.retract_note(*route->uncounted);
    return error;
  }
  thread.call(SYS_fcntl, route->translated.get(), F_SETFD, 0);
  const std::array<const char*, 1> no_environment{};
  return replace_image(
      thread, {SYS_execveat,
               {sys::word(thread.own_fds->get(OwnFd::Runtime)), sys::word(""),
                sys::word(exec.command_line.data()), sys::word(no_environment.data()), AT_EMPTY_PATH}});
}

}  // namespace

long exec_natively(Thread& thread, const ProgramPath& where, const void* arguments, const void* environment) {
  if (const long error = give_filters_to_kernel(thread); error < 0) return error;
  thread.own_fds->set_close_on_exec(thread, true);
  const sys::Args at{sys::word(where.folder), sys::word(where.path.c_str()), sys::word(arguments),
                     sys::word(environment), sys::word(where.flags)};
  // A filter may allow execve alone.
  const bool plain = where.folder == AT_FDCWD && where.flags == 0;
  const long error =
      replace_image(thread, plain ? Call{SYS_execve, {at[1], at[2], at[3]}} : Call{SYS_execveat, at});
  thread.own_fds->set_close_on_exec(thread, false);
  return error;
}

long exec_call(Thread& thread, const ExecRequest& request) {
  if ((request.flags & abi::kAtExecveCheck) != 0) {
    return thread.call(SYS_execveat, request.folder, request.path, request.arguments, request.environment,
                       request.flags);
  }
  if ((request.flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) != 0) return -EINVAL;
  auto path = x86::read_guest_string(request.path, PATH_MAX);
  if (!path) return -EFAULT;
  thread.exec = std::make_unique<PendingExec>(PendingExec{{request.folder, std::move(*path), request.flags}});
  const long error = attempt(thread, request, *thread.exec);
  thread.exec.reset();
  return error;
}

}  // namespace skidless::guest
