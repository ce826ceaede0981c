// The runtime's descriptors. They lie out of the guest's way, and to the guest they are closed.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace skidless::guest {

struct Thread;

enum class OwnFd : uint8_t {
  RunShm,
  Runtime,       // to start it again at an exec, whatever has become of its path
  Program,       // what /proc/self/exe should lead to
  LivenessLock,  // only if tools share locks
  PollNotifier,  // only while a PMU is served
  // Only while recording:
  TraceDirectory,
  TraceStream,
  TraceState,
};

class OwnFds {
 public:
  static constexpr size_t kCount = 8;
  using Numbers = std::array<int, kCount>;

  explicit OwnFds(const Numbers& numbers);
  OwnFds(const OwnFds& other) : OwnFds(other.numbers()) {}
  OwnFds& operator=(const OwnFds&) = delete;
  ~OwnFds() = default;

  int get(OwnFd which) const { return fds_[static_cast<size_t>(which)].load(std::memory_order_relaxed); }
  Numbers numbers() const;
  bool contains(int fd) const;
  const std::atomic<int>* cells() const { return fds_.data(); }

  // Moves `fd` out of the guest's way, in place of the one before. False if no number is free.
  bool adopt(Thread& thread, OwnFd which, int fd, bool at_any_height = false);
  // Leaves the descriptor open, and no longer ours.
  void forget(OwnFd which) { fds_[static_cast<size_t>(which)] = -1; }
  // The guest wants this number for itself.
  bool vacate(Thread& thread, int fd);
  // The limit on open files has changed.
  void follow_limit(Thread& thread);
  // Those that take a number which the guest could have had.
  size_t count_within_limit() const;
  void move_beyond_limit(Thread& thread);
  void set_close_on_exec(Thread& thread, bool closes) const;

 private:
  std::array<std::atomic<int>, kCount> fds_;
};

}  // namespace skidless::guest
