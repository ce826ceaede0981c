#pragma once

#include <sched.h>
#include <sys/types.h>

#include <functional>
#include <vector>

#include "base/fd.h"
#include "classify.h"
#include "snapshot.h"

namespace skidless::engine::test {

// The oracle: a child process that runs natively, under ptrace.
class Tracee {
 public:
  // The child runs `start`, which must end in a SIGTRAP: an int3 or an execve.
  explicit Tracee(const std::function<void()>& start);
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;
  ~Tracee();

  pid_t pid() const { return pid_; }
  const Registers& registers() const { return registers_; }
  void set_registers(const Registers& registers);
  // As much of the range as is mapped, whatever its protection.
  std::vector<std::byte> read(GuestRange range) const;
  // Without a digest of memory.
  Snapshot snapshot() const;

  // As an XSAVE image.
  std::vector<std::byte> vector_registers() const;
  bool has_faulted() const { return fault_.has_value(); }

  Classified next_instruction() const;
  // Runs one instruction, all of its repetitions included, and counts it unless it faults.
  void step();
  // Runs at full speed and counts nothing.
  void run_until_signal();

 private:
  int wait();
  void note_fault();

  pid_t pid_ = 0;
  Fd memory_;
  cpu_set_t former_cpus_{};
  Registers registers_;
  counts::Counts counts_;
  std::optional<Fault> fault_;
};

}  // namespace skidless::engine::test
