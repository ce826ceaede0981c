#include "runtime/guest/machine.h"

#include "runtime/guest/ptrace/debug_registers.h"

namespace skidless::guest {
namespace {

uint64_t cache_size(const run_shm::Settings& settings) {
  if (settings.code_cache.size == 0) return engine::CodeCache::kDefaultSize;
  return std::clamp(settings.code_cache.size, engine::CodeCache::kMinSize, engine::CodeCache::kMaxSize);
}

// Saved code lies outside the bound, so whoever lowers that goes without.
const saved_code::Location* saved_translations(const run_shm::RunShm& shm) {
  const saved_code::Location& location = shm.saved_translations();
  return location.is_on() && cache_size(shm.settings()) >= engine::CodeCache::kDefaultSize ? &location
                                                                                           : nullptr;
}

}  // namespace

Machine::Machine(run_shm::RunShm& the_shm, const x86::HostCpu& cpu, Kernel& host_kernel,
                 Driver& thread_driver)
    : shm(the_shm),
      host_cpu(cpu),
      space({.tallies = counts::tallies_for(shm.settings().events),
             .amd = cpu.amd,
             .trap_system_state = shm.settings().tracing.instruction_rules >= 2,
             .portable_cpu = shm.settings().portable_cpu},
            cache_size(shm.settings()), saved_translations(shm), shm),
      kernel(&host_kernel),
      driver(thread_driver),
      is_scheduled_by_kernel(!shm.settings().hermetic.is_on &&
                             shm.settings().tracing.mode == run_shm::Tracing::Mode::Off) {}

Machine::~Machine() = default;

Thread& Machine::add_thread(run_shm::MappedSlot slot) {
  auto thread = std::make_unique<Thread>(*this, std::move(slot));
  const Thread* key = thread.get();
  return *threads_.emplace(key, std::move(thread)).first->second;
}

void Machine::remove_thread(const Thread& thread) { threads_.erase(&thread); }

}  // namespace skidless::guest
