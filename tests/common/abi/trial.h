// Makes real system calls on poisoned memory, and checks SyscallOutputs against what the kernel did.
#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "base/fd.h"
#include "base/mapping.h"
#include "common/abi/syscall_outputs.h"

namespace skidless::test {

struct TrialCall {
  long number;
  sys::Args args;
};

template <typename... Words>
TrialCall call(long number, Words... words) {
  return {number, {sys::word(words)...}};
}

// The memory and descriptors of one call. A page that faults follows the memory.
class Stage : public abi::SyscallMemory {
 public:
  static constexpr size_t kSize = 4 * kMiB;

  Stage();
  virtual ~Stage() = default;
  void reset(uint8_t poison);

  // Poisoned, with a gap before it.
  char* buffer(size_t size);
  // The last `size` bytes before the page that faults.
  char* edge(size_t size) const { return start() + kSize - size; }
  template <typename T>
  T* put(const T& value) {
    return static_cast<T*>(std::memcpy(buffer(sizeof value), &value, sizeof value));
  }
  int keep(long fd);

  char* start() const { return reinterpret_cast<char*>(memory_.data()); }
  std::string contents() const;
  const std::vector<GuestRange>& reported() const { return reported_; }

  bool read(GuestAddr from, void* to, size_t size) override;
  bool write(GuestAddr to, const void* from, size_t size) override;
  uint64_t writable_size(GuestRange range) override;
  void written(GuestRange range) override { reported_.push_back(range); }

 private:
  bool is_mapped(GuestAddr address, size_t size) const;

  Mapping memory_;
  size_t used_ = kSize;
  std::vector<Fd> fds_;
  std::vector<GuestRange> reported_;
};

struct TrialOutcome {
  long result = 0;
  size_t reported = 0;  // bytes
  // Those of them that the kernel did not write.
  size_t needless = 0;
};

enum class Repeats : bool { No, Yes };

// Makes the call that `stage_call` sets up, with and without redirection, on two poisons. Fails the test
// if a changed byte goes unreported, if a redirected call writes the caller's memory, or if a call that
// repeats gives other bytes when it is redirected.
TrialOutcome try_call(const std::function<TrialCall(Stage&)>& stage_call, Repeats repeats = Repeats::Yes);

}  // namespace skidless::test
