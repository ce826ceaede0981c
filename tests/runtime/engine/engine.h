// The least runtime that a Cpu needs: a source of code, a slot, and signal handlers.
#pragma once

#include <memory>
#include <vector>

#include "instruments.h"
#include "runtime/engine/cpu.h"
#include "snapshot.h"

namespace skidless::engine::test {

const HostCpu& host_cpu();

// Code in this process's own memory.
class MappedCode final : public CodeSource {
 public:
  struct Area {
    GuestRange range;
    bool may_change = false;
  };

  Fetched fetch(GuestAddr pc, std::span<uint8_t> buffer) override;
  GuestRange module_at(GuestAddr pc) override;
  std::optional<GuestAddr> constant_at(GuestAddr address) override;

  std::vector<Area> areas;
};

struct EngineOptions {
  counts::EventSet events = oracle_events();
  // Either form of the code runs on either vendor's CPUs. Only the decoding of branches with a 16-bit
  // operand must match the host.
  bool amd = host_cpu().amd;
  bool trap_outside_results = false;
  uint64_t cache_size = CodeCache::kDefaultSize;
  counts::Event pace = counts::Event::Instructions;
  const saved_code::Location* saved = nullptr;
  InstrumentSet instruments;
};

struct Engine {
  // `data` is for the instruments to watch.
  Engine(std::vector<MappedCode::Area> areas, const EngineOptions& options, GuestRange data = {});

  counts::EventSet events;
  MappedCode code;
  Instruments instruments;
  CodeCache cache;
};

// A Cpu for the host thread that makes this. kInterruptSignal interrupts it.
class GuestThread {
 public:
  static constexpr int kInterruptSignal = SIGALRM;

  explicit GuestThread(Engine& engine);
  GuestThread(const GuestThread&) = delete;
  GuestThread& operator=(const GuestThread&) = delete;
  ~GuestThread();

  // Starts afresh, with nothing counted.
  void restart(const Registers& registers);
  // Without a digest of memory.
  Snapshot snapshot(const Stop& stop) const;

  Cpu cpu;

 private:
  Mapping signal_stack_;
};

}  // namespace skidless::engine::test
