#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/units.h"
#include "runtime/engine/engine.h"

namespace skidless::engine {

// Where the code cache gets the guest's code.
class CodeSource {
 public:
  struct Fetched {
    size_t size = 0;
    bool may_change = false;
    Fault beyond;  // what fetching the byte after them would raise
  };
  // Copies as many executable bytes as there are at `pc`, and as fit.
  virtual Fetched fetch(GuestAddr pc, std::span<uint8_t> buffer) = 0;
  // The code around `pc` that cannot change before the cache is told to invalidate it, if there is any.
  virtual GuestRange fixed_code_at(GuestAddr pc) { return module_at(pc); }
  // The whole pages around `pc` that hold a file's code and cannot change, if there are any.
  virtual GuestRange module_at(GuestAddr /*pc*/) { return {}; }

  // The pointer at `address`, if it cannot change before the cache is told to invalidate it.
  virtual std::optional<GuestAddr> constant_at(GuestAddr /*address*/) { return std::nullopt; }

 protected:
  ~CodeSource() = default;
};

// Write-protects hot code in writable memory, which then need not compare its bytes.
class CodeProtector {
 public:
  // A thread has come to `pc` after so many instructions. Returns whether it should call `protect`.
  virtual bool note_sample(GuestAddr pc, uint64_t instructions) = 0;
  // The caller must not be present.
  virtual void protect(GuestAddr pc) = 0;

 protected:
  ~CodeProtector() = default;
};

}  // namespace skidless::engine
