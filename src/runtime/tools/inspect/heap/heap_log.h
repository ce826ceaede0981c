// Logs each entry to a heap function, and each return in the files that have those. A program can make
// millions of such calls in a second, so stopping at each would be far too slow.
#pragma once

#include <functional>
#include <map>

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::inspect {

class HeapLog final : public engine::Instrumentation, public engine::TraceReader {
 public:
  static constexpr uint32_t kInstructions = 1 << 15;
  static constexpr uint32_t kReturn = UINT32_MAX;

  struct Entry {
    uint32_t function;  // or kReturn
    uint64_t sp;
    std::array<uint64_t, 2> values;  // the first arguments, or the result
  };

  // A code cache keeps it for good, and so do its forks.
  static HeapLog& the_one();

  // Whoever changes these must add it to the cache again.
  std::map<GuestAddr, uint32_t> functions;
  std::vector<GuestRange> files;
  std::function<void(std::span<const Entry>)> listener;

  void emit_before(const engine::Site& site, const engine::Instruction& instruction) override;
  void read(std::span<uint64_t> trace, const x86::Registers& registers, bool faulted) override;

 private:
  // A function can be just a return.
  HeapLog()
      : Instrumentation({.reads_registers = true,
                         .trace_instructions = 2 * kInstructions,
                         .trace_words_per_instruction = 2 * sizeof(Entry) / sizeof(uint64_t)}) {}
};

}  // namespace skidless::inspect
