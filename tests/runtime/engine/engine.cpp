#include "engine.h"

#include <algorithm>
#include <cstring>

#include "require.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::engine::test {
namespace {

constexpr size_t kSignalStackSize = 64 * kKiB;

template <typename T>
T value_of(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message());
  return std::move(*result);
}

run_shm::MappedSlot private_slot() {
  Mapping mapping = value_of(Mapping::anonymous(run_shm::kBlockCountersSize + 2 * kPageSize));
  auto* slot = new (mapping.data() + mapping.size() - kPageSize) counts::Slot{};
  return {std::move(mapping), slot};
}

// FS may be the guest's, so thread-local storage is out of reach until it is swapped. The bottom of
// the signal stack says whose signal this is.
struct HandlerState {
  Cpu* cpu;
  uint64_t fs_base;
};

__attribute__((no_stack_protector)) void on_signal(int signal, siginfo_t* info, void* raw_context) {
  __builtin_ia32_writeeflags_u64(0);  // the guest may have set the alignment check
  auto& context = *static_cast<ucontext_t*>(raw_context);
  const auto* state = static_cast<const HandlerState*>(context.uc_stack.ss_sp);
  uint64_t interrupted_fs = 0;
  asm volatile("rdfsbase %0; wrfsbase %1" : "=&r"(interrupted_fs) : "r"(state->fs_base) : "memory");
  if (signal == GuestThread::kInterruptSignal) {
    state->cpu->interrupt_from_handler(context);
  } else if (!state->cpu->take_fault(*info, context)) {
    std::ignore = std::signal(signal, SIG_DFL);
    std::ignore = raise(signal);
  }
  asm volatile("wrfsbase %0" : : "r"(interrupted_fs) : "memory");
}

void install_handlers() {
  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, GuestThread::kInterruptSignal}) {
    require(sigaction(signal, &action, nullptr) == 0, "sigaction");
  }
}

}  // namespace

const HostCpu& host_cpu() {
  static const HostCpu host = value_of(HostCpu::probe());
  return host;
}

CodeSource::Fetched MappedCode::fetch(GuestAddr pc, std::span<uint8_t> buffer) {
  Fetched fetched;
  const auto area = std::ranges::find_if(areas, [&](const Area& each) { return each.range.contains(pc); });
  if (area != areas.end()) {
    fetched.size = read_guest_prefix(pc, buffer.data(), std::min(buffer.size(), area->range.end - pc));
    fetched.may_change = area->may_change;
  }
  fetched.beyond = {.signal = SIGSEGV, .code = SEGV_MAPERR, .address = pc + fetched.size};
  return fetched;
}

GuestRange MappedCode::module_at(GuestAddr pc) {
  const auto area = std::ranges::find_if(areas, [&](const Area& each) { return each.range.contains(pc); });
  return area != areas.end() && !area->may_change ? area->range : GuestRange{};
}

std::optional<GuestAddr> MappedCode::constant_at(GuestAddr address) {
  return module_at(address).empty() ? std::nullopt : read_guest<GuestAddr>(address);
}

Engine::Engine(std::vector<MappedCode::Area> areas, const EngineOptions& options, GuestRange data)
    : events(options.events),
      instruments(options.instruments),
      cache(code, {counts::tallies_for(events), options.amd, options.trap_outside_results},
            options.cache_size, options.saved) {
  code.areas = std::move(areas);
  if (!options.instruments.empty()) instruments.add_to(cache, code.areas.at(0).range, data);
  if (options.pace != counts::Event::Instructions) cache.try_to_pace_by(options.pace);
}

GuestThread::GuestThread(Engine& engine)
    : cpu(engine.cache, host_cpu(), private_slot()),
      signal_stack_(value_of(Mapping::anonymous(kSignalStackSize))) {
  auto* state = new (signal_stack_.data()) HandlerState{&cpu, 0};
  asm volatile("rdfsbase %0" : "=r"(state->fs_base));
  const stack_t stack{.ss_sp = signal_stack_.data(), .ss_size = signal_stack_.size()};
  require(sigaltstack(&stack, nullptr) == 0, "sigaltstack");
  install_handlers();
}

GuestThread::~GuestThread() {
  const stack_t none{.ss_flags = SS_DISABLE};
  sigaltstack(&none, nullptr);
}

void GuestThread::restart(const Registers& registers) {
  cpu.registers = registers;
  cpu.vectors.reset();
  new (&cpu.slot()) counts::Slot{};
}

Snapshot GuestThread::snapshot(const Stop& stop) const {
  return {.registers = cpu.registers,
          .counts = cpu.slot().counts(),
          .vector_digest = vector_digest(cpu.vectors.bytes()),
          .fault = stop.reason == Stop::Reason::Fault ? std::optional(stop.fault) : std::nullopt};
}

}  // namespace skidless::engine::test
