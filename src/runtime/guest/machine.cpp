#include "runtime/guest/machine.h"

namespace skidless::guest {
namespace {

bool is_traced(const counts::Settings& settings) {
  return settings.tracing.mode != counts::Tracing::Mode::Off;
}

uint64_t cache_size(const counts::Settings& settings) {
  if (settings.code_cache.size == 0) return x86::CodeCache::kDefaultSize;
  return std::clamp(settings.code_cache.size, x86::CodeCache::kLeastSize, x86::CodeCache::kMostSize);
}

// Saved code lies outside the bound, so whoever lowers that goes without.
const saved::Location* saved_translations(const counts::Ledger& ledger) {
  const saved::Location& location = ledger.saved_translations();
  return location.is_on() && cache_size(ledger.settings()) >= x86::CodeCache::kDefaultSize ? &location
                                                                                           : nullptr;
}

}  // namespace

Machine::Machine(counts::Ledger& run_ledger, const x86::HostCpu& cpu, Kernel& host_kernel,
                 Driver& thread_driver)
    : ledger(run_ledger),
      host_cpu(cpu),
      space({.tallies = counts::tallies_for(ledger.settings().events),
             .amd = cpu.amd,
             .trap_outside_results = is_traced(ledger.settings()) || ledger.settings().hermetic.is_on,
             .trap_rdpmc = is_traced(ledger.settings()) || ledger.settings().tool == counts::ToolKind::Serve,
             .trap_system_state = ledger.settings().tracing.instruction_rules >= 2,
             .portable_cpu = ledger.settings().portable_cpu,
             .count_blocks = ledger.settings().counts_blocks,
             .trap_markers = ledger.settings().counts_regions,
             .trap_pause = ledger.settings().hermetic.is_on},
            cache_size(ledger.settings()), saved_translations(ledger)),
      kernel(&host_kernel),
      driver(thread_driver) {}

Thread& Machine::add_thread(counts::MappedSlot slot) {
  auto thread = std::make_unique<Thread>(*this, std::move(slot));
  const Thread* key = thread.get();
  return *threads_.emplace(key, std::move(thread)).first->second;
}

void Machine::remove_thread(const Thread& thread) { threads_.erase(&thread); }

}  // namespace skidless::guest
