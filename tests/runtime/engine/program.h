// A small guest, assembled and mapped into this process.
//
// It starts at the label `start` and ends at the first `syscall`. After a fault it goes on at the
// address in %r15, which at first is that of a `syscall`. The page at `data` is all the memory that it
// has: the stack is at its top, and FS and GS point into it. Nothing is mapped at `nowhere`, which
// comes right behind. `base` is the address of `start` as a number. A `syscall` is added at the end,
// unless the program sets the symbol `no_ending`.
#pragma once

#include <string_view>
#include <vector>

#include "engine.h"
#include "tracee.h"

namespace skidless::engine::test {

// Each has its own form of RIP-relative operands, or of comparing an address.
enum class Placement : uint8_t { Near, Low, Below4GiB, Far };
inline constexpr std::array kPlacements{Placement::Near, Placement::Low, Placement::Below4GiB,
                                        Placement::Far};
GuestAddr address_of(Placement placement);

enum class Code : uint8_t { ReadOnly, Writable };

class Program {
 public:
  static constexpr Reg kResumeReg = Reg::R15;

  Program(std::string_view text, GuestAddr base, Code code = Code::ReadOnly);
  Program(std::string_view text, Placement placement, Code code = Code::ReadOnly)
      : Program(text, address_of(placement), code) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  MappedCode::Area code() const { return code_; }
  GuestRange data() const { return data_; }
  const std::vector<uint8_t>& bytes() const { return bytes_; }
  Registers first_registers() const;
  // Makes the memory what it was at first.
  void restore() const;

  // A child that is about to run it.
  std::unique_ptr<Tracee> start_natively() const;
  Snapshot snapshot(const Tracee& tracee) const;
  Snapshot snapshot(const GuestThread& thread, const Stop& stop) const;

 private:
  std::vector<GuestRange> writable_ranges() const;

  std::vector<uint8_t> bytes_;
  MappedCode::Area code_;
  GuestRange data_;
};

}  // namespace skidless::engine::test
