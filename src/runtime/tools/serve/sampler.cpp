#include "runtime/tools/serve/sampler.h"

#include "common/perf/attributes.h"
#include "common/perf/memory_access.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/sampled_state.h"
#include "runtime/tools/serve/kernel_members.h"
#include "runtime/tools/serve/output.h"

namespace skidless::serve {
namespace {

using x86::Reg;

// More than this goes to the ring at once, whatever the threshold and the skid.
constexpr size_t kPebsBufferSize = kMiB;

void set_data_access(perf::Sample& sample, counts::Event event, const StateBefore& before,
                     const counts::SimulatedCounts& now) {
  const auto& [loaded, stored] = before.addresses;
  // The models take an update for a read.
  const perf::MemoryAccess load = perf::MemoryAccess::between(before.misses, now, false);
  const perf::MemoryAccess store = perf::MemoryAccess::between(before.misses, now, true);
  const bool stores = loaded.raw == 0 || (stored.raw != 0 && perf::is_sample_of_store(event, load, store));
  sample.data_address = stores ? stored : loaded;
  if (sample.data_address.raw == 0) return;
  perf::MemoryAccess access = stores && loaded != stored ? store : load;
  access.is_store = stores;
  sample.data_source = access.data_source();
  sample.weight = access.latency();
}

// The cycles of an instruction that the runtime performs come unannounced. Each has two bytes.
std::optional<GuestAddr> trap_before(GuestAddr pc) {
  constexpr std::array<uint16_t, 3> kSyscallCpuidAndInt80{0x050f, 0xa20f, 0x80cd};
  const auto bytes = engine::read_guest<uint16_t>(pc - 2);
  return bytes && std::ranges::count(kSyscallCpuidAndInt80, *bytes) != 0 ? std::optional(pc - 2)
                                                                         : std::nullopt;
}

}  // namespace

perf::Sample Sampler::capture(const Counter& counter, const x86::Registers& registers) const {
  const perf_event_attr& attr = counter.event->attr;
  const auto wants = [&](uint64_t field) { return (attr.sample_type & field) != 0; };
  perf::Sample sample{.ip = registers.pc, .period = counter.spec.period, .data_source = perf::kNoDataSource};
  // A PEBS record has the registers after its instruction. An unwinder needs those before.
  sample.registers =
      guest::in_perf_order(wants(PERF_SAMPLE_STACK_USER) ? registers : locked_.thread.cpu.registers);
  sample.registers[PERF_REG_X86_IP] = sample.ip.raw;
  if (wants(PERF_SAMPLE_READ)) {
    const bool group = (attr.read_format & PERF_FORMAT_GROUP) != 0;
    for (const pmu::Counter* each = group ? counter.leader : &counter; each != nullptr;
         each = group ? each->next_member : nullptr) {
      const auto& member = static_cast<const Counter&>(*each);
      const Event& event = *member.event;
      sample.values.push_back(event.is_kernels
                                  ? kernels_value(locked_, event)
                                  : perf::Value{member.since_reset(member.totals), event.id, event.lost});
    }
  }
  if (wants(PERF_SAMPLE_CALLCHAIN) && !attr.exclude_callchain_user) {
    sample.callchain = guest::follow_frame_pointers(
        registers, attr.sample_max_stack != 0 ? attr.sample_max_stack : perf::kMaxStack);
  }
  if (const auto filter = perf::branch_filter_of(attr))
    sample.branches = locked_.context.latest_branches(*filter);
  if (wants(PERF_SAMPLE_STACK_USER)) {
    sample.stack.resize(attr.sample_stack_user);
    sample.stack.resize(
        engine::read_guest_prefix({registers[Reg::Rsp]}, sample.stack.data(), sample.stack.size()));
  }
  return sample;
}

void Sampler::write_pebs_record(pmu::Counter& overflowed) {
  auto& counter = static_cast<Counter&>(overflowed);
  const Event& event = *counter.event;
  if (!event.samples() || event.ring == nullptr) return;
  const engine::Cpu& cpu = locked_.thread.cpu;
  const StateBefore& before = locked_.context.before;
  perf::Sample sample;
  if (before.retired + 1 == cpu.retired()) {
    sample = capture(counter, before.registers);
    sample.exact_ip = true;
    set_data_access(sample, counter.spec.event, before, cpu.slot().simulated);
    if (const auto filter = perf::branch_filter_of(event.attr); filter && filter->call_stack)
      sample.branches = before.calls;
  } else {
    x86::Registers registers = cpu.registers;
    const auto trap = trap_before(registers.pc);
    registers.pc = trap.value_or(registers.pc);
    sample = capture(counter, registers);
    sample.exact_ip = trap.has_value();
  }
  const perf::Record record = perf::sample_record(event.attr, origin_of(counter, locked_.own), sample);
  counter.pebs_buffer.append(record);
  if (counter.pebs_buffer.size() > kPebsBufferSize) flush_pebs_buffer(counter, locked_.own);
}

bool Sampler::notify(Counter& counter) {
  Event& event = *counter.event;
  const bool spent = event.overflows_allowed != 0 && --event.overflows_allowed.edit() == 0;
  if (event.attr.sigtrap) {
    const GuestAddr address = counter.spec.precise ? locked_.context.before.addresses.loaded : GuestAddr{};
    locked_.send(trap_signal(locked_.own, event.attr, address, locked_.thread.signals.mask.has(SIGTRAP)));
  }
  if (const auto overflow =
          signal_for_owner(locked_.run, locked_.own, event.route, spent ? POLL_HUP : POLL_IN))
    locked_.send(*overflow);
  if (const SignalRoute& route = event.route;
      route.enabled && route.owner.pid > 0 && route.pid_space != locked_.own.pid_space())
    locked_.thread.machine.refuse("an overflow signal to another pid namespace",
                                  "the counted thread sends it, and has no id for its receiver; use poll");
  if (!spent) return true;
  locked_.own.edit_pmu().disable(counter);
  gate_kernel_members(locked_, *event.leader);
  return false;
}

void Sampler::interrupt(pmu::Counter& overflowed, uint64_t samples) {
  auto& counter = static_cast<Counter&>(overflowed);
  const Event& event = *counter.event;
  has_acted_ = true;
  if (!event.samples()) return;
  flush_pebs_buffer(counter, locked_.own);
  for (uint64_t i = 0; i < samples; i++) {
    if (!counter.spec.precise && event.ring != nullptr) {
      const perf::Sample sample = capture(counter, locked_.thread.cpu.registers);
      write_record(counter, locked_.own,
                   perf::sample_record(event.attr, origin_of(counter, locked_.own), sample));
    }
    if (!notify(counter)) break;
  }
  if (event.attr.freq && counter.spec.source == pmu::CounterSpec::Source::Hardware) {
    const uint64_t now = counter.totals.time_running;
    const uint64_t interval =
        (now - std::exchange(counter.time_of_last_sample, now)) / std::max<uint64_t>(samples, 1);
    // The interval includes our own work, which a shorter period would only add to.
    const uint64_t shortest = perf::first_period(counter.spec, event.attr);
    pmu::Pmu::change_period(counter, std::max(shortest, perf::next_period(counter.spec.period, interval,
                                                                          event.attr.sample_freq)));
  }
}

}  // namespace skidless::serve
