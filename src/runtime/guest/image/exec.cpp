#include "runtime/guest/image/exec.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "base/lifted_limit.h"
#include "base/text.h"
#include "common/abi/syscalls.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/guest/image/handoff.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/signals/settings.h"
#include "runtime/guest/syscalls/seccomp.h"

namespace skidless::guest {
namespace {

// More would not fit the kernel's limit of 6 MiB.
constexpr size_t kMaxStrings = 6 * kMiB / sizeof(char*);

// The strings stay where they are: the kernel checks and copies them.
long append_pointers(GuestAddr array, std::vector<const char*>& pointers) {
  for (GuestAddr at = array; array.raw != 0; at = at + sizeof(char*)) {
    const auto pointer = engine::read_guest<const char*>(at);
    if (!pointer) return -EFAULT;
    if (*pointer == nullptr) break;
    if (pointers.size() == kMaxStrings) return -E2BIG;
    pointers.push_back(*pointer);
  }
  return 0;
}

// As for a vfork child, whose parent will save the translations.
bool shares_memory_with_another_process(Thread& thread) {
  const Lock lock(thread.machine.mutex);
  return std::ranges::any_of(thread.machine.threads(),
                             [&](const auto& entry) { return entry.first->process != thread.process; });
}

// The kernel ends the other threads wherever they are, so they are stopped first.
long replace_image(Thread& thread, const Syscall& call, bool keeps_runtime) {
  if (!shares_memory_with_another_process(thread)) thread.machine.space.cache().save(layout::kEverywhere);
  park_threads(thread, *thread.process);
  for (Tool* tool : thread.machine.tools_unwinding()) tool->image_ending(thread);
  const long result = expose_signal_settings(thread, keeps_runtime) ? thread.perform(call) : kNotStarted;
  catch_faults(thread);
  release_threads(*thread.process);
  return result;
}

Inheritance inheritance_of(Thread& thread, const ProgramPath& where, int program_fd) {
  Inheritance inheritance{thread.own_fds->numbers(), program_fd, thread.cpu.slot_index(),
                          thread.machine.host_cpu};
  inheritance.tool_exec_state = thread.tool_exec_state;
  inheritance.limits = thread.process->limits;
  inheritance.rdtsc_faults = thread.rdtsc_faults;
  if (thread.machine.is_scheduled_by_kernel) inheritance.signal_mask = thread.signals.mask;
  inheritance.trace_controls = thread.tracee.controls();
  inheritance.former_tid = thread.tid;
  const std::string path = where.path.empty() ? path_of(thread, program_fd) : where.path;
  base_name(path).copy(inheritance.name.data(), inheritance.name.size() - 1);
  return inheritance;
}

long build_strings(Thread& thread, const ExecRequest& request, int program_fd, PendingExec& exec) {
  if (const long error = append_pointers(request.arguments, exec.arguments); error < 0) return error;
  if (const long error = append_pointers(request.environment, exec.environment); error < 0) return error;
  if (exec.arguments.empty()) exec.arguments.push_back("");

  std::vector<std::span<const sock_filter>> filters;
  for (const SeccompFilter* filter : filters_of(thread)) filters.emplace_back(filter->program);
  exec.variables =
      handoff_variables(inheritance_of(thread, exec.where, program_fd), filters, exec.where.shown());
  for (const std::string& variable : exec.variables) exec.environment.push_back(variable.c_str());

  const std::vector<std::string>& leading = exec.program.leading_arguments;
  if (!leading.empty()) exec.arguments.erase(exec.arguments.begin());
  std::ranges::transform(leading, std::inserter(exec.arguments, exec.arguments.begin()), &std::string::c_str);
  exec.arguments.push_back(nullptr);
  exec.environment.push_back(nullptr);
  return 0;
}

// The kernel needs no descriptor to exec, so the guest may have none left.
Result<Program, ExecFailure> find_with_spare_descriptors(Thread& thread, const ProgramPath& where) {
  if (auto program = find_program(thread, where); program || program.error().error != -EMFILE) return program;
  const LiftedLimit spare(RLIMIT_NOFILE);
  auto program = find_program(thread, where);
  if (!program && program.error().error == -EMFILE) {
    thread.machine.refuse("an exec with no descriptor to spare",
                          "skidless needs two, within the hard limit that it was started with");
  }
  return program;
}

// Landlock or a change of user may put the runtime's file out of reach, but not a copy in memory.
void switch_to_copy_of_runtime(Thread& thread) {
  const int runtime = thread.own_fds->get(OwnFd::Runtime);
  if (const long seals = thread.syscall(SYS_fcntl, runtime, F_GET_SEALS);
      seals > 0 && (seals & F_SEAL_WRITE) != 0)
    return;
  struct stat file {};
  thread.syscall(SYS_fstat, runtime, &file);
  const auto size = static_cast<size_t>(file.st_size);
  const auto contents = Mapping::of_file(runtime, size, false);
  if (!contents) return;
  ThreadFd copy = [&] {
    const LiftedLimit spare(RLIMIT_NOFILE);
    return memory_file(thread, "skidless-runtime", {reinterpret_cast<const char*>(contents->data()), size});
  }();
  const Lock lock(thread.machine.mutex);
  if (copy && thread.own_fds->adopt(thread, OwnFd::Runtime, copy.get())) copy.release();
}

long exec_runtime(Thread& thread, const ExecRequest& request, PendingExec& exec, int program_fd) {
  if (thread.syscall(SYS_faccessat2, thread.own_fds->get(OwnFd::Runtime), "", X_OK,
                     AT_EMPTY_PATH | AT_EACCESS) == -EACCES)
    switch_to_copy_of_runtime(thread);
  if (const long error = build_strings(thread, request, program_fd, exec); error < 0) return error;
  return replace_image(
      thread,
      {SYS_execveat,
       {sys::word(thread.own_fds->get(OwnFd::Runtime)), sys::word(""), sys::word(exec.arguments.data()),
        sys::word(exec.environment.data()), AT_EMPTY_PATH}},
      true);
}

// Returns the program's file apart, since a vfork parent must not close it: see Thread::exec.
Result<ThreadFd, long> find(Thread& thread, PendingExec& exec) {
  auto program = find_with_spare_descriptors(thread, exec.where);
  if (!program) return program.error().error;
  exec.program = std::move(*program);
  return std::move(exec.program.file);
}

long attempt(Thread& thread, const ExecRequest& request, PendingExec& exec) {
  const auto file = find(thread, exec);
  if (!file) return file.error();
  if (!exec.program.reason_to_run_natively.empty()) {
    return exec_natively(thread, exec.where, exec.program,
                         reinterpret_cast<const void*>(request.arguments.raw),
                         reinterpret_cast<const void*>(request.environment.raw));
  }
  thread.syscall(SYS_fcntl, file->get(), F_SETFD, 0);
  const long error = exec_runtime(thread, request, exec, file->get());
  if (error == -EACCES || error == -EPERM)
    thread.machine.refuse("an exec",
                          "the process may no longer execute skidless-runtime, or a copy in memory");
  return error;
}

}  // namespace

long exec_natively(Thread& thread, const ProgramPath& where, const Program& program, const void* arguments,
                   const void* environment) {
  if (!kernel_has_all_filters(thread)) {
    thread.machine.refuse(program.path, "it must run natively, and a seccomp filter is too long to hand on");
    return -EPERM;
  }
  run_shm::RunShm& shm = thread.machine.shm;
  const auto note = shm.add_note(run_shm::NoteKind::Uncounted, program.path, program.reason_to_run_natively);
  // Only binfmt_misc can run what is no x86 program.
  const ExposedLimits limits(thread, program.problem.value_or(ElfProblem::Is32Bit) == ElfProblem::Is32Bit);
  thread.own_fds->set_close_on_exec(thread, true);
  const sys::Args at{sys::word(where.directory), sys::word(where.path.c_str()), sys::word(arguments),
                     sys::word(environment), sys::word(where.flags)};
  // A filter from outside the run may allow execve alone.
  const bool plain = where.directory == AT_FDCWD && where.flags == 0;
  const long error = replace_image(
      thread, plain ? Syscall{SYS_execve, {at[1], at[2], at[3]}} : Syscall{SYS_execveat, at}, false);
  thread.own_fds->set_close_on_exec(thread, false);
  shm.retract_note(note);
  return error;
}

long sys_landlock_restrict(Thread& thread, const Syscall& call) {
  const long result = thread.perform(call);
  if (result == 0) switch_to_copy_of_runtime(thread);
  return result;
}

long sys_exec(Thread& thread, const ExecRequest& request) {
  if ((request.flags & abi::kAtExecveCheck) != 0) {
    return thread.syscall(SYS_execveat, request.directory, request.path, request.arguments,
                          request.environment, request.flags);
  }
  if ((request.flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) != 0) return -EINVAL;
  auto path = engine::read_guest_string(request.path, PATH_MAX);
  if (!path) return -EFAULT;
  thread.exec =
      std::make_unique<PendingExec>(PendingExec{{request.directory, std::move(*path), request.flags}});
  const long error = attempt(thread, request, *thread.exec);
  thread.exec.reset();
  return error;
}

}  // namespace skidless::guest
