#include <linux/bpf.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "common/perf/attributes.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/serve/kernel_members.h"
#include "runtime/tools/serve/output.h"
#include "runtime/tools/serve/side_band.h"
#include "runtime/tools/serve/syscalls.h"

namespace skidless::serve {
namespace {

// `request` is to enable, to disable or to reset.
void apply(LockedCaller& locked, Event& event, uint32_t request) {
  event.for_each_counter([&](Counter& counter) {
    Task* task = counter.task;
    if (task != nullptr) locked.touch(*task);
    if (request == PERF_EVENT_IOC_RESET) counter.reset_at = counter.totals.count;
    if (task == nullptr) return;
    if (request == PERF_EVENT_IOC_ENABLE) task->edit_pmu().enable(counter);
    if (request == PERF_EVENT_IOC_DISABLE) {
      task->edit_pmu().disable(counter);
      flush_pebs_buffer(counter, *task);
      report_loss(counter, *task);
    }
  });
  // Under one of our leaders, gate_kernel_members does the switching.
  if (event.is_kernels && (request == PERF_EVENT_IOC_RESET || event.leader->is_kernels))
    kernels_ioctl(locked, event, request);
  update_page(event, true);
}

long switch_or_reset(LockedCaller& locked, Event& event, uint32_t request, bool whole_group) {
  if (whole_group) {
    event.leader->for_each_member([&](Event& member) { apply(locked, member, request); });
  } else {
    apply(locked, event, request);
  }
  if (request != PERF_EVENT_IOC_RESET) gate_kernel_members(locked, *event.leader);
  return 0;
}

long refresh(LockedCaller& locked, Event& event, int overflows) {
  if (event.attr.inherit || !event.samples()) return -EINVAL;
  event.overflows_allowed.edit() += overflows;
  return switch_or_reset(locked, event, PERF_EVENT_IOC_ENABLE, false);
}

long set_period(LockedCaller& locked, Event& event, GuestAddr address) {
  const auto value = engine::read_guest<uint64_t>(address);
  if (!value) return -EFAULT;
  if (!event.samples() || *value == 0 || *value > (event.attr.freq ? perf::kMaxSampleRate : INT64_MAX))
    return -EINVAL;
  undo_log::edit(event.attr).sample_period = *value;
  Counter& counter = *event.first;
  if (counter.task != nullptr) locked.touch(*counter.task);
  pmu::Pmu::restart_period(counter, perf::first_period(counter.spec, event.attr));
  return 0;
}

long pause_output(Event& event, bool paused) {
  if (event.ring == nullptr || event.ring->buffer.data_size() == 0) return -EINVAL;
  event.ring->buffer.pause(paused);
  return 0;
}

long modify_attributes(const Event& event, GuestAddr address) {
  const auto type = engine::read_guest<uint32_t>(address);
  if (!type) return -EFAULT;
  return *type != event.attr.type ? -EINVAL : -EOPNOTSUPP;
}

long redirect_output(LockedCaller& locked, Event& event, int fd) {
  if (fd == -1) return set_output(event, nullptr);
  Event* target = locked.event_at(static_cast<uint64_t>(fd));
  if (target == nullptr) return -EBADF;
  if (target->is_kernels != event.is_kernels) {
    locked.thread.machine.refuse("one ring buffer for the kernel's events and ours",
                                 "neither can write to the other's");
  }
  return set_output(event, target);
}

long set_async(Event& event, int fd, GuestAddr address) {
  const auto on = engine::read_guest<int>(address);
  if (!on) return -EFAULT;
  SignalRoute& route = event.route.edit();
  route.enabled = *on != 0;
  route.fd = fd;
  return 0;
}

long control_ours(LockedCaller& locked, Event& event, const Syscall& call) {
  const auto request = static_cast<uint32_t>(call.args[1]);
  const uint64_t argument = call.args[2];
  switch (request) {
    case PERF_EVENT_IOC_REFRESH: return refresh(locked, event, static_cast<int>(argument));
    case PERF_EVENT_IOC_PERIOD: return set_period(locked, event, {argument});
    case PERF_EVENT_IOC_SET_OUTPUT: return redirect_output(locked, event, static_cast<int>(argument));
    case PERF_EVENT_IOC_ID: return engine::write_guest({argument}, event.id) ? 0 : -EFAULT;
    case PERF_EVENT_IOC_PAUSE_OUTPUT: return pause_output(event, argument != 0);
    case PERF_EVENT_IOC_MODIFY_ATTRIBUTES: return modify_attributes(event, {argument});
    case PERF_EVENT_IOC_SET_BPF:
      locked.thread.machine.refuse("a BPF program on an event", "it would have to run in the kernel");
      return -EINVAL;
    case PERF_EVENT_IOC_SET_FILTER:
    case PERF_EVENT_IOC_QUERY_BPF: return -EINVAL;
    case FIOASYNC: return set_async(event, static_cast<int>(call.args[0]), {argument});
    case FIOCLEX:
    case FIONCLEX:
    case FIONBIO: return locked.forward_now(call);
    default: return -ENOTTY;
  }
}

long control_kernels(LockedCaller& locked, Event& event, const Syscall& call) {
  const auto request = static_cast<uint32_t>(call.args[1]);
  if (const Event* target = request == PERF_EVENT_IOC_SET_OUTPUT ? locked.event_at(call.args[2]) : nullptr;
      target != nullptr && !target->is_kernels) {
    return redirect_output(locked, event, static_cast<int>(call.args[2]));
  }
  const long result = locked.forward_now(call);
  if (result == 0 && request == PERF_EVENT_IOC_REFRESH)
    switch_or_reset(locked, event, PERF_EVENT_IOC_ENABLE, false);
  return result;
}

}  // namespace

long set_output(Event& event, Event* target) {
  const auto clock_of = [](const Event& each) { return each.attr.use_clockid ? each.attr.clockid : -1; };
  if (event.is_kernels || (event.ring != nullptr && event.ring->owner == &event)) return -EINVAL;
  if (target != nullptr) {
    const int cpu = event.first->spec.cpu;
    if (target == &event || target->ring == nullptr || target->first->spec.cpu != cpu ||
        (cpu == -1 && target->target != event.target) || clock_of(*target) != clock_of(event) ||
        target->attr.write_backward != event.attr.write_backward) {
      return -EINVAL;
    }
  }
  send_output_to(event, target != nullptr ? target->ring.get() : nullptr);
  return 0;
}

long sys_ioctl(const Caller& caller, const Syscall& call) {
  if (caller.may_be_event(call.args[0])) {
    LockedCaller locked(caller);
    if (Event* event = locked.event_at(call.args[0])) {
      locked.catch_up(true);
      const auto request = static_cast<uint32_t>(call.args[1]);
      if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE ||
          request == PERF_EVENT_IOC_RESET) {
        return switch_or_reset(locked, *event, request, (call.args[2] & PERF_IOC_FLAG_GROUP) != 0);
      }
      return event->is_kernels ? control_kernels(locked, *event, call) : control_ours(locked, *event, call);
    }
  }
  return caller.forward(call);
}

// perf asks for these records by habit, and none is missing until a watched thread loads a program.
long sys_bpf(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  if (result < 0 || static_cast<int>(call.args[0]) != BPF_PROG_LOAD) return result;
  LockedCaller(caller, LockedCaller::Purpose::Read).own.for_each_counter([&](const Counter& counter) {
    const Event& event = *counter.event;
    if (event.is_kernels || event.ring == nullptr || (!event.attr.ksymbol && !event.attr.bpf_event)) return;
    caller.thread.machine.refuse("the ksymbol and bpf_event records of a BPF program",
                                 "only the kernel knows its code");
  });
  return result;
}

long sys_prctl(const Caller& caller, const Syscall& call) {
  const auto option = static_cast<int>(call.args[0]);
  if (option != PR_SET_NAME && option != PR_TASK_PERF_EVENTS_ENABLE && option != PR_TASK_PERF_EVENTS_DISABLE)
    return caller.forward(call);
  const long result = caller.forward_now(call);
  LockedCaller locked(caller);
  locked.catch_up(true);
  if (option == PR_SET_NAME) {
    if (result == 0) report_name(locked, false);
    return result;
  }
  for (const auto& [id, event] : locked.run.events) {
    if (event->opener != locked.own.serial) continue;
    switch_or_reset(locked, *event,
                    option == PR_TASK_PERF_EVENTS_ENABLE ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
                    false);
  }
  return 0;
}

}  // namespace skidless::serve
