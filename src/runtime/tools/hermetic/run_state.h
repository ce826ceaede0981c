// What the processes of a hermetic run share. It holds no pointers, and starts as all zeros. Only the
// thread whose turn it is may touch anything here that is not atomic.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <csignal>
#include <span>

#include "base/units.h"
#include "common/abi/signal.h"
#include "runtime/tools/hermetic/file_table.h"
#include "runtime/tools/hermetic/host_facts.h"
#include "runtime/tools/hermetic/id_table.h"
#include "runtime/tools/hermetic/ipc_table.h"
#include "runtime/tools/hermetic/time.h"

namespace skidless::hermetic {

using CpuSet = std::bitset<1024>;

// A word of one address space, or one of a shared mapping, which may lie anywhere in any process.
struct FutexKey {
  int space = 0;  // the id of the first process that had this address space
  dev_t device = 0;
  ino_t inode = 0;
  uint64_t offset = 0;     // the address, or the place in that file
  bool is_shared = false;  // the call lacked FUTEX_PRIVATE_FLAG

  bool operator==(const FutexKey&) const = default;
};

struct AwaitedSemaphore {
  uint16_t number = 0;
  bool is_for_zero = false;

  bool operator==(const AwaitedSemaphore&) const = default;
};

// What a thread waits for. A signal always ends the wait.
struct Wait {
  Nanos until = kNever;
  // The thread tries its call again whenever anything may have changed.
  bool retries = false;
  // Something outside the run may end the wait, so time cannot skip ahead.
  bool is_outside = false;
  FutexKey futex;
  uint32_t futex_bits = 0;
  IpcObject object;
  // Blocked signals that the call takes itself.
  abi::SigSet awaited;
};

// A thread of the run.
struct Task {
  enum class State : uint8_t {
    Free,
    Ready,
    Waiting,
    Vforking,
    Dying,  // nothing else may run until the kernel is done with it
  };

  State state;
  // It is outside the schedule: in a call that really blocks, stopped, or replaced by a native program.
  bool is_away;
  bool is_stopped;
  bool is_in_exec;
  bool was_signalled;
  // It tries its call again before any other thread runs.
  bool is_urgent;
  bool holds_robust_futex;
  // What held it up at its last try: a semaphore, or the process with a record lock.
  AwaitedSemaphore awaited_semaphore;
  int awaited_pid;
  // The ids that the guest sees, and the kernel's.
  int id;
  int process;
  int tid;
  int pid;
  int space;
  uint64_t fd_table;       // the same for those that share their descriptors
  uint32_t liveness_lock;  // the serial number of its process, once it has started
  int vfork_parent;        // its id, while it waits
  // Of the threads that can run, the one with the lowest goes next.
  uint64_t ticket;
  uint64_t changes_at_last_try;
  uint64_t endings_at_last_try;
  Nanos cpu_time;
  Wait wait;
  abi::SigSet blocked;
  GuestAddr robust_list;

  // It is back, or a signal from outside has come for it.
  std::atomic<bool> wants_turn;
  std::atomic<uint32_t> wake_futex;
  // Odd while it is in a call that should not block. Whoever makes it even again keeps the token.
  std::atomic<uint32_t> calls;

  bool is_live() const { return state != State::Free && state != State::Dying; }
};

// Which time a clock counts.
struct Clock {
  enum class Kind : uint8_t { Monotonic, Calendar, Process, Thread };

  Kind kind = Kind::Monotonic;
  int owner = 0;

  bool is_wall() const { return kind == Kind::Monotonic || kind == Kind::Calendar; }
};

struct Timer {
  enum class Kind : uint8_t { Free, Interval, Posix, Descriptor };

  Kind kind = Kind::Free;
  int process = 0;  // 0 for one with descriptors
  int number = 0;   // ITIMER_*, or the timer's id
  Clock clock;
  Nanos due = kNever;  // on its clock
  Nanos interval = 0;
  int signal = 0;
  int thread = 0;  // if the signal is for one thread
  uint64_t value = 0;
  // Expirations that the process has yet to hear of, and those that came on top of the last signal.
  uint64_t unheard = 0;
  int overrun = 0;
};

struct TimerDescriptor {
  uint64_t fd_table;
  int fd;
  uint32_t timer;  // its index
};

struct RunState {
  static constexpr size_t kMaxTasks = 16384;
  static constexpr size_t kMaxTimers = 4096;
  static constexpr uint32_t kNobody = UINT32_MAX;

  std::span<Task> tasks() { return {task_slots.data(), task_count}; }
  std::span<Timer> timers() { return {timer_slots.data(), timer_count}; }
  uint32_t index_of(const Task& task) const { return &task - task_slots.data(); }
  // Those that its affinity leaves out.
  CpuSet& barred_cpus(const Task& task) { return barred_cpu_slots[index_of(task)]; }
  // Null if no live thread has that id.
  Task* task(int id);
  bool has_room_for_task();
  Task& add_task();
  Nanos read(Clock clock);
  uint64_t next_random();
  // Returns how many bytes it wrote before a fault.
  size_t fill_with_random(GuestAddr to, size_t size);

  // The index of the task whose turn it is.
  std::atomic<uint32_t> runner;
  Nanos now;
  // Counts the calls that may have ended another thread's wait.
  uint64_t changes;
  // Counts the moments at which a shared futex may have changed without a wake that the scheduler saw: a
  // thread has ended or exec'd, or the outside has had time.
  uint64_t endings;
  uint64_t last_ticket;
  uint64_t last_fd_table;
  // The real time that the run has waited for the outside since it last got anywhere.
  Nanos idle_time;
  // What the clock would show if the recent system calls had taken time.
  Nanos calls_paid_at;
  uint64_t random_state;
  uint32_t task_count;
  uint32_t timer_count;
  uint32_t timer_descriptor_count;
  // The run has asked for signals that the kernel sends in the course of another thread's call, such as
  // SIGIO. From then on, every thread that waits looks for one after each change.
  bool kernel_sends_signals;
  // A thread of the run has used ptrace, so any may be stopped at any time.
  std::atomic<bool> is_traced;
  // A thread has died unannounced with a robust mutex, and the user has yet to hear of it.
  bool has_lost_robust_futex;

  std::array<Task, kMaxTasks> task_slots;
  std::array<Timer, kMaxTimers> timer_slots;
  std::array<TimerDescriptor, 4 * kMaxTimers> timer_descriptors;
  std::array<CpuSet, kMaxTasks> barred_cpu_slots;
  IpcTable ipc;
  HostFacts host;
  IdTable ids;
  FileTable files;
};

}  // namespace skidless::hermetic
