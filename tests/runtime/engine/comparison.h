// Holds the engine to what the real CPU did. A result is the first difference, so empty if there is none.
#pragma once

#include <string>
#include <vector>

#include "program.h"

namespace skidless::engine::test {

struct NativeTrace {
  std::vector<Snapshot> states;  // by the number of instructions retired
  std::vector<NativeStep> steps;
  std::vector<Snapshot> faults;
  Snapshot end;  // not the last state, if a fault came after that

  uint64_t length() const { return states.size() - 1; }
};

// Single-steps to the program's end, or for `max` instructions.
NativeTrace trace_natively(const Program& program, uint64_t max = 100'000);

// A translated run of a program, beside its trace.
class Comparison {
 public:
  Comparison(const Program& program, const NativeTrace& trace, const EngineOptions& options);

  // Keeps the translations.
  void restart();
  // Goes on with another program at the same address, and invalidates only the bytes that differ.
  void switch_to(const Program& program, const NativeTrace& trace);
  // Has the code translated again as hot traces, by the profile of the native run. With a seed, many of that
  // profile's branches go elsewhere.
  void promote(std::optional<uint32_t> seed_of_lies = std::nullopt);
  // Compares each fault on the way too. Beyond the trace's length, it runs to the end.
  std::string run_until(uint64_t retired);
  std::string run_to_end() { return run_until(InsnCount::never().raw); }
  // From the start to the end, `hop` instructions at a time.
  std::string run_in_hops(uint64_t hop);
  // From the start to every N.
  std::string stop_everywhere();
  // From the start of a program that raises no fault, with a hold at every count of `event`.
  std::string stop_short_of_every_count(counts::Event event);
  // From the start, with a hold every `period` events, as a sampler has. It needs Instrument::ModelLog.
  std::string sample_misses(counts::Event event, uint64_t period);

  CodeCache& cache() { return engine_.cache; }
  counts::Counts counts() const { return thread_.cpu.slot().counts(); }

 private:
  std::string run_short_of(counts::Event event, uint64_t count);

  const Program* program_;
  const NativeTrace* trace_;
  std::vector<uint8_t> translated_bytes_;
  Engine engine_;
  GuestThread thread_;
  size_t faults_seen_ = 0;
};

// Whole and stopping everywhere, and the same in hot traces; with instructions alone, with every event, and
// with every instrument too; in both vendors' forms.
std::string compare_every_way(const Program& program, const NativeTrace& trace);
// That, in every placement, as read-only and as writable code.
std::string compare_everywhere(std::string_view text);

}  // namespace skidless::engine::test
