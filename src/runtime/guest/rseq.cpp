#include "runtime/guest/rseq.h"

#include <linux/membarrier.h>
#include <sched.h>

#include <climits>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

// The longest that another thread waits for the CPU's number.
constexpr uint64_t kRseqTurn = 200'000;
constexpr uint64_t kRseqUnregister = 1;
constexpr uint32_t kRseqAreaSize = 32;
constexpr uint64_t kSectionOffset = 8;
constexpr uint64_t kNodeOffset = 20;
// glibc registers directly after it has set the first thread's robust list.
constexpr uint64_t kGlibcsDistance = 64;

struct CriticalSection {
  uint32_t version;
  uint32_t flags;
  GuestAddr start;
  uint64_t size;
  GuestAddr abort;
};

void take_cpu(RseqCpus::Cpu& cpu) {
  const uint32_t ticket = cpu.next++;
  for (uint32_t served = 0; (served = cpu.served) != ticket;)
    sys::call(SYS_futex, &cpu.served, FUTEX_WAIT_BITSET_PRIVATE, served, nullptr, nullptr, 1U << ticket % 32);
}

void release_cpu(RseqCpus::Cpu& cpu) {
  const uint32_t ticket = ++cpu.served;
  if (cpu.next != ticket)
    sys::call(SYS_futex, &cpu.served, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr, nullptr,
              1U << ticket % 32);
}

// The lowest that is free, unless the thread still has its own. Returns whether it has.
bool take_concurrency_id(RseqCpus& all, Thread& thread) {
  const Lock lock(all.mutex);
  uint32_t& id = thread.rseq.concurrency_id;
  const bool keeps = id < all.ids.size() && all.ids[id].last == &thread;
  if (!keeps)
    id = static_cast<uint32_t>(std::ranges::find(all.ids, false, &RseqCpus::ConcurrencyId::is_held) -
                               all.ids.begin());
  if (id == all.ids.size()) all.ids.emplace_back();
  all.ids[id] = {true, &thread};
  return keeps;
}

bool show_ids(Thread& thread, std::array<uint32_t, 2> cpu, std::array<uint32_t, 2> node_and_id) {
  const GuestAddr area = thread.rseq.area;
  thread.machine.space.code_protection().pin(GuestRange::sized(area, kRseqAreaSize));
  return engine::write_guest(area, cpu) && engine::write_guest(area + kNodeOffset, node_and_id);
}

long unregister_rseq(Thread& thread) {
  const bool is_written = show_ids(thread, {0, UINT32_MAX}, {});
  thread.rseq = {};
  return is_written ? 0 : -EFAULT;
}

}  // namespace

RseqTurn::RseqTurn(Thread& thread) : deadline(thread.cpu.retired() + kRseqTurn), thread_(thread) {
  RseqCpus& all = *thread.machine.rseq_cpus;
  RseqState& state = thread.rseq;
  unsigned number = 0;
  unsigned node = 0;
  getcpu(&number, &node);
  std::unique_lock lock(all.mutex);
  if (number >= all.cpus.size()) all.cpus.resize(number + 1);
  cpu_ = &all.cpus[number];
  lock.unlock();
  take_cpu(*cpu_);
  const bool keeps_id = take_concurrency_id(all, thread);
  if (std::exchange(cpu_->last, &thread) == &thread && state.cpu == number && keeps_id) return;
  state.cpu = number;
  if (!show_ids(thread, {number, number}, {node, state.concurrency_id}) || !abort_critical_section(thread))
    deadline.reset();
}

RseqTurn::~RseqTurn() {
  RseqCpus& all = *thread_.machine.rseq_cpus;
  std::unique_lock lock(all.mutex);
  all.ids[thread_.rseq.concurrency_id].is_held = false;
  lock.unlock();
  release_cpu(*cpu_);
}

bool abort_critical_section(Thread& thread) {
  const RseqState& state = thread.rseq;
  if (state.area.raw == 0) return true;
  const auto address = engine::read_guest<GuestAddr>(state.area + kSectionOffset);
  if (!address || address->raw == 0) return address.has_value();
  const auto section = engine::read_guest<CriticalSection>(*address);
  if (!section) return false;
  GuestAddr& pc = thread.cpu.registers.pc;
  if (pc - section->start < section->size) {
    if (section->version != 0 || section->abort - section->start < section->size ||
        engine::read_guest<uint32_t>(section->abort - sizeof state.signature) != state.signature)
      return false;
    pc = section->abort;
  }
  return engine::write_guest(state.area + kSectionOffset, GuestAddr{});
}

long sys_rseq(Thread& thread, const Syscall& call) {
  RseqState& state = thread.rseq;
  const RseqState wanted{
      {call.args[0]}, static_cast<uint32_t>(call.args[1]), static_cast<uint32_t>(call.args[3])};
  const auto flags = static_cast<uint32_t>(call.args[2]);
  // glibc registers every thread, which would slow all programs for a few that register by themselves if it
  // has not.
  const auto began_at = std::exchange(state.began_at, std::nullopt);
  if (began_at && thread.cpu.retired() - *began_at < kGlibcsDistance) return -ENOSYS;
  if (!thread.machine.is_scheduled_by_kernel) {
    thread.machine.refuse("rseq", "a hermetic run and a recording do not serve that");
    return -ENOSYS;
  }
  if (flags > kRseqUnregister) return -EINVAL;
  if (flags == kRseqUnregister || state.area.raw != 0) {
    if (state.area.raw == 0 || wanted.area != state.area || wanted.size != state.size) return -EINVAL;
    if (wanted.signature != state.signature) return -EPERM;
    return flags == kRseqUnregister ? unregister_rseq(thread) : -EBUSY;
  }
  if (wanted.size < kRseqAreaSize || wanted.area.raw % kRseqAreaSize != 0) return -EINVAL;
  if (!engine::write_guest(wanted.area + kSectionOffset, GuestAddr{})) return -EFAULT;
  state = wanted;
  return 0;
}

long sys_membarrier(Thread& thread, const Syscall& call) {
  const long result = thread.perform(call);
  if (result != 0 || static_cast<int>(call.args[0]) != MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ) return result;
  RseqCpus& all = *thread.machine.rseq_cpus;
  std::unique_lock lock(all.mutex);
  std::vector<RseqCpus::Cpu*> cpus(all.cpus.size());
  std::ranges::transform(all.cpus, cpus.begin(), [](RseqCpus::Cpu& cpu) { return &cpu; });
  lock.unlock();
  for (RseqCpus::Cpu* cpu : cpus) {
    take_cpu(*cpu);
    cpu->last = nullptr;
    release_cpu(*cpu);
  }
  return 0;
}

}  // namespace skidless::guest
