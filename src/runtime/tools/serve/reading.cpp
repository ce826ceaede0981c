#include <sys/uio.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/serve/events.h"
#include "runtime/tools/serve/output.h"
#include "runtime/tools/serve/syscalls.h"

namespace skidless::serve {
namespace {

bool is_wholly_the_kernels(Event& event) {
  if (!event.is_kernels || (event.attr.read_format & PERF_FORMAT_GROUP) == 0) return event.is_kernels;
  bool all = true;
  event.leader->for_each_member([&](const Event& member) { all &= member.is_kernels; });
  return all;
}

// There is no result if the kernel should answer.
std::optional<long> read_event(const Caller& caller, uint64_t fd, GuestAddr buffer, size_t size) {
  LockedCaller locked(caller, LockedCaller::Purpose::Read);
  Event* event = locked.event_at(fd);
  if (event == nullptr || is_wholly_the_kernels(*event)) return std::nullopt;
  locked.catch_up(true);
  if (event->first->failed) return 0;

  std::vector<perf::Value>& values = locked.context.values;
  values.clear();
  const uint64_t format = event->attr.read_format;
  if ((format & PERF_FORMAT_GROUP) != 0) {
    event->leader->for_each_member([&](const Event& member) { values.push_back(value_of(locked, member)); });
  } else {
    values.push_back(value_of(locked, *event));
  }
  std::vector<uint64_t>& words = locked.context.words;
  words.resize(perf::read_size(format, values.size()));
  const size_t needed = words.size() * sizeof(uint64_t);
  if (size < needed) return -ENOSPC;
  perf::write_values(format, values, words);
  return engine::write_guest(buffer, words.data(), needed) ? static_cast<long>(needed) : -EFAULT;
}

}  // namespace

long sys_read(const Caller& caller, const Syscall& call) {
  const auto result = caller.may_be_event(call.args[0])
                          ? read_event(caller, call.args[0], {call.args[1]}, call.args[2])
                          : std::nullopt;
  return result ? *result : caller.forward(call);
}

// The kernel reads once for each piece, until one is not filled.
long sys_readv(const Caller& caller, const Syscall& call) {
  long total = 0;
  for (uint64_t i = 0; i < call.args[2] && call.args[2] <= UIO_MAXIOV && caller.may_be_event(call.args[0]);
       i++) {
    const auto piece = engine::read_guest<iovec>({call.args[1] + i * sizeof(iovec)});
    if (!piece) return -EFAULT;
    const auto result = read_event(caller, call.args[0], {sys::word(piece->iov_base)}, piece->iov_len);
    if (!result) break;
    if (*result < 0) return total != 0 ? total : *result;
    total += *result;
    if (static_cast<size_t>(*result) != piece->iov_len || i + 1 == call.args[2]) return total;
  }
  return caller.forward(call);
}

bool read_counter_instruction(const Caller& caller) {
  LockedCaller locked(caller, LockedCaller::Purpose::Read);
  // The kernel allows it only while a process has an event mapped.
  if (!locked.own.mappings.load()->in_use) return false;
  x86::Registers& registers = locked.thread.cpu.registers;
  const pmu::Reading now{locked.thread.cpu.slot().counts()};
  uint64_t value = 0;
  locked.own.for_each_counter([&](const Counter& counter) {
    if (counter.rdpmc_index == static_cast<uint32_t>(registers[x86::Reg::Rcx]))
      value = rdpmc_value(locked.own.pmu().project(counter, now).count);
  });
  registers[x86::Reg::Rax] = value & UINT32_MAX;
  registers[x86::Reg::Rdx] = value >> 32;
  return true;
}

}  // namespace skidless::serve
