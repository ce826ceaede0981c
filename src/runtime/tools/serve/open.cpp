#include <linux/hw_breakpoint.h>

#include <cstring>

#include "common/perf/attributes.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/ptrace/stopped_thread.h"
#include "runtime/tools/serve/events.h"
#include "runtime/tools/serve/pmu_identity.h"
#include "runtime/tools/serve/poll_notifier.h"
#include "runtime/tools/serve/syscalls.h"
#include "runtime/tools/serve/tables.h"
#include "runtime/tools/serve/tasks.h"

namespace skidless::serve {
namespace {

using perf::Refusal;
using Source = pmu::CounterSpec::Source;

constexpr uint64_t kKnownFlags =
    PERF_FLAG_FD_NO_GROUP | PERF_FLAG_FD_OUTPUT | PERF_FLAG_PID_CGROUP | PERF_FLAG_FD_CLOEXEC;
// As far as Linux 7 has it, whatever our headers say.
constexpr uint32_t kAttributesSize = 144;
using AttributeBytes = std::array<char, kPageSize>;
constexpr size_t kLargestRead = 16 * kKiB;
constexpr std::string_view kOutsideTheRun = "skidless counts only the threads that it runs";

struct Request {
  perf_event_attr attr{};
  AttributeBytes bytes{};
  int pid = 0;
  int cpu = -1;
  int group_fd = -1;
  uint64_t flags = 0;

  bool names_a_task() const { return pid != -1 && (flags & PERF_FLAG_PID_CGROUP) == 0; }
  bool has_only_zeros_from(size_t offset) const {
    return std::all_of(bytes.begin() + offset, bytes.end(), [](char byte) { return byte == 0; });
  }
  bool joins_group() const { return group_fd != -1 && (flags & PERF_FLAG_FD_NO_GROUP) == 0; }
  bool shares_output() const { return group_fd != -1 && (flags & PERF_FLAG_FD_OUTPUT) != 0; }
};

long refuse(const Caller& caller, const Refusal& refusal) {
  if (!refusal.what.empty()) caller.thread.machine.refuse(refusal.what, refusal.reason);
  return -refusal.error;
}

long read_attributes(GuestAddr address, Request& request) {
  const auto given = engine::read_guest<uint32_t>(address + offsetof(perf_event_attr, size));
  if (!given) return -EFAULT;
  const size_t size = *given == 0 ? PERF_ATTR_SIZE_VER0 : *given;
  AttributeBytes& bytes = request.bytes;
  const bool fits = size >= PERF_ATTR_SIZE_VER0 && size <= bytes.size();
  if (fits && !engine::read_guest(address, bytes.data(), size)) return -EFAULT;
  std::memcpy(&request.attr, bytes.data(), sizeof request.attr);
  return fits && request.has_only_zeros_from(kAttributesSize) ? 0 : -E2BIG;
}

// What the kernel says to the most harmless event: 0 or an error.
long ask_kernel(int pid, int cpu) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_DUMMY};
  attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;
  return std::min(Fd(sys::call(SYS_perf_event_open, &attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC)).get(), 0);
}

bool kernel_has_no_events_for_us() {
  const long error = ask_kernel(0, -1);
  return error == -EACCES || error == -EPERM || error == -ENOSYS;
}

bool is_open(int fd) { return sys::call(SYS_fcntl, fd, F_GETFD) >= 0; }

long open_outside_the_run(const Caller& caller, const Syscall& call, const Request& request) {
  if (!perf::is_hardware_type(request.attr.type)) return caller.forward(call);
  if (request.group_fd != -1 && !is_open(request.group_fd)) return -EBADF;
  if (request.names_a_task()) {
    if (request.pid < 0 || sync::liveness_of(request.pid) == sync::Liveness::Gone) return -ESRCH;
    // A tracee whose process has ended waits for its tracer in the kernel.
    if (guest::StoppedThread::reported(request.pid)) return -ESRCH;
    return refuse(caller, {ENOENT, "a hardware event on a process outside the run", kOutsideTheRun});
  }
  // perf probes like this all the time, and tries itself next if it hears that it lacks the privilege.
  if (request.cpu < 0 || request.cpu >= static_cast<int>(shared_root().settings.cpus)) return -EINVAL;
  if ((request.flags & PERF_FLAG_PID_CGROUP) != 0 && !is_open(request.pid))
    return request.pid == -1 ? -EINVAL : -EBADF;
  return ask_kernel(-1, request.cpu) == -EACCES ? -EACCES : -ENOENT;
}

// /proc may not show the namespace of one that has a user namespace of its own.
Task* find_tracee(const LockedCaller& locked, int tid) {
  const auto tracee = guest::StoppedThread::reported(tid);
  if (!tracee || tracee->stop.phase != guest::TraceStop::Phase::Reported) return nullptr;
  for (const auto& [serial, task] : locked.run.tasks) {
    if (!task->has_ended && task->slot.get() == tracee->stop.slot) return task;
  }
  return nullptr;
}

Task* find_target(LockedCaller& locked, const Request& request) {
  if (!request.names_a_task()) return nullptr;
  if (request.pid == 0) return &locked.own;
  Task* task = locked.run.living.find(TaskName{locked.context.self.pid_space, request.pid});
  if (task == nullptr && request.pid > 0) task = locked.run.living.find(sync::own_name_of(request.pid));
  if (task == nullptr) task = find_tracee(locked, request.pid);
  return task != nullptr && !remove_if_dead(locked, *task) ? task : nullptr;
}

int clock_of(const perf_event_attr& attr) { return attr.use_clockid ? attr.clockid : -1; }

bool samples_group(const perf_event_attr& attr) {
  return attr.sample_period != 0 && (attr.sample_type & PERF_SAMPLE_READ) != 0 &&
         (attr.read_format & PERF_FORMAT_GROUP) != 0;
}

std::optional<Refusal> check_group(const LockedCaller& locked, const Request& request,
                                   const pmu::CounterSpec& spec, bool is_kernels, const Task& target,
                                   Event& leader) {
  const perf_event_attr& attr = request.attr;
  if (leader.leader != &leader || leader.first->task != &target || leader.first->spec.cpu != request.cpu ||
      clock_of(leader.attr) != clock_of(attr) || leader.attr.inherit != attr.inherit || attr.pinned ||
      attr.exclusive) {
    return Refusal{EINVAL};
  }
  uint32_t counters = spec.source == Source::Hardware ? 1 : 0;
  bool too_large = false;
  bool ours_sample = !is_kernels && samples_group(attr);
  bool kernels_sample = is_kernels && samples_group(attr);
  bool has_ours = !is_kernels;
  bool has_kernels = is_kernels;
  leader.for_each_member([&](const Event& member) {
    if (member.first->spec.source == Source::Hardware) counters++;
    const uint64_t format = member.attr.read_format;
    too_large |= (format & PERF_FORMAT_GROUP) != 0 &&
                 perf::read_size(format, leader.siblings.size() + 2) * sizeof(uint64_t) > kLargestRead;
    (member.is_kernels ? kernels_sample : ours_sample) |= samples_group(member.attr);
    (member.is_kernels ? has_kernels : has_ours) = true;
  });
  if (counters > shared_root().settings.pmu.counters) return Refusal{EINVAL};
  if (too_large) return Refusal{E2BIG};
  if ((kernels_sample && has_ours) ||
      (ours_sample && has_kernels && (attr.inherit || target.pid != locked.own.pid))) {
    return Refusal{EOPNOTSUPP, "a mixed group in samples",
                   "the kernel's events can be read only by the process that opened them"};
  }
  return std::nullopt;
}

// A clock's samples must have the guest's address, and beside our events it must stop when they do.
bool is_ours_to_serve(const perf_event_attr& attr, const Event* leader) {
  if (perf::is_hardware_type(attr.type) || perf::is_dummy(attr)) return true;
  return perf::is_clock(attr) && (attr.sample_period != 0 || (leader != nullptr && !leader->is_kernels) ||
                                  kernel_has_no_events_for_us());
}

// That is how rr hears that a call which it has not stopped for blocks. The kernel would also count the
// runtime's own stops, and needs a privilege.
bool is_signal_of_waits(const LockedCaller& locked, const perf_event_attr& attr, const Task& target) {
  return perf::is_context_switches(attr) && attr.sample_period != 0 && !attr.freq && !attr.inherit &&
         &target == &locked.own && locked.thread.tracee.is_traced();
}

long open_ours(LockedCaller& locked, const Request& request, Task& target, Event* group) {
  const perf::ServiceSettings& settings = shared_root().settings;
  if (const auto refusal = perf::check_attributes(request.attr)) return refuse(locked, *refusal);
  if (request.cpu < -1 || request.cpu >= static_cast<int>(settings.cpus)) return -EINVAL;
  if (request.group_fd != -1 && group == nullptr) return -EBADF;
  const auto spec =
      perf::counter_for(request.attr, request.cpu, model_shown_to(locked.own), settings.pmu.bug);
  if (!spec) return refuse(locked, spec.error());
  if (!request.has_only_zeros_from(PERF_ATTR_SIZE_VER7))
    return refuse(locked,
                  {EOPNOTSUPP, "an event with config3 or config4", "they mean nothing to the served PMU"});
  Event* leader = request.joins_group() ? group : nullptr;
  if (const auto refusal =
          leader != nullptr ? check_group(locked, request, *spec, false, target, *leader) : std::nullopt) {
    return refuse(locked, *refusal);
  }

  const uint64_t id = ++locked.run.last_id;
  Fd fd(poll_notifier::open(locked.thread, id, (request.flags & PERF_FLAG_FD_CLOEXEC) != 0));
  if (!fd) return fd.get();
  Event& event = add_event(locked, id, request.attr, *spec, target, leader);
  hold_descriptor(locked, fd.get(), event);
  if (const long error = request.shares_output() ? set_output(event, group) : 0; error < 0) {
    drop_descriptors(locked, fd.get(), fd.get());
    return error;
  }
  return fd.release();
}

std::optional<Refusal> check_kernels_event(const perf_event_attr& attr) {
  if (attr.type == PERF_TYPE_BREAKPOINT && (attr.bp_type & HW_BREAKPOINT_X) != 0) {
    return Refusal{ENOENT, "an execute breakpoint",
                   "only a translation of that address runs, so it would never fire"};
  }
  return std::nullopt;
}

long open_kernels(LockedCaller& locked, Syscall call, const Request& request, Task& target, Event* group) {
  if (const auto refusal = check_kernels_event(request.attr)) return refuse(locked, *refusal);
  const pmu::CounterSpec spec{
      .source = Source::Nothing, .cpu = request.cpu, .pinned = request.attr.pinned != 0};
  Event* leader = request.joins_group() ? group : nullptr;
  if (const auto refusal =
          leader != nullptr ? check_group(locked, request, spec, true, target, *leader) : std::nullopt) {
    return refuse(locked, *refusal);
  }
  AttributeBytes bytes = request.bytes;
  if (group != nullptr && !group->is_kernels) {
    if (request.shares_output()) return -EINVAL;
    perf_event_attr apart = request.attr;
    if (leader != nullptr && !leader->first->enabled) {
      apart.enable_on_exec = leader->first->enables_on_exec && (!apart.disabled || apart.enable_on_exec);
      apart.disabled = 1;
    }
    std::memcpy(bytes.data(), &apart, sizeof apart);
    call.args[0] = sys::word(bytes.data());
    call.args[3] = sys::word(-1);
  }
  const long fd = locked.forward_now(call);
  // So that perf goes on without it, and does not send the user after a privilege.
  if (fd < 0)
    return (fd == -EACCES || fd == -EPERM || fd == -ENOSYS) && kernel_has_no_events_for_us() ? -ENOENT : fd;

  constexpr uint64_t kOfTheCode =
      PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR;
  if (request.attr.sample_period != 0 && (request.attr.sample_type & kOfTheCode) != 0) {
    locked.thread.machine.refuse("the program's own addresses in samples of a kernel event",
                                 "the kernel sees the translated code");
  }
  Event& event = add_event(locked, ++locked.run.last_id, request.attr, spec, target, leader);
  event.is_kernels = true;
  hold_descriptor(locked, static_cast<int>(fd), event);
  return fd;
}

}  // namespace

long sys_open_event(const Caller& caller, const Syscall& call) {
  Request request{.pid = static_cast<int>(call.args[1]),
                  .cpu = static_cast<int>(call.args[2]),
                  .group_fd = static_cast<int>(call.args[3]),
                  .flags = call.args[4]};
  if ((request.flags & ~kKnownFlags) != 0) return -EINVAL;
  const GuestAddr address{call.args[0]};
  if (const long error = read_attributes(address, request); error < 0) {
    if (error != -E2BIG) return error;
    // The kernel may know more of the structure than we do.
    if (!is_ours_to_serve(request.attr, nullptr)) return caller.forward(call);
    std::ignore = engine::write_guest(address + offsetof(perf_event_attr, size), kAttributesSize);
    return -E2BIG;
  }

  LockedCaller locked(caller);
  locked.catch_up(true);
  Task* target = find_target(locked, request);
  Event* group = locked.event_at(static_cast<uint64_t>(request.group_fd));
  if (target == nullptr)
    return group != nullptr && !group->is_kernels ? -EINVAL : open_outside_the_run(locked, call, request);
  if (is_ours_to_serve(request.attr, request.joins_group() ? group : nullptr) ||
      is_signal_of_waits(locked, request.attr, *target))
    return open_ours(locked, request, *target, group);
  return open_kernels(locked, call, request, *target, group);
}

}  // namespace skidless::serve
