// The memory that all processes of a run share: its settings, a slot for each thread, and notes on
// what could not be counted. Any process can be killed at any moment, so nothing here takes a lock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/mapping.h"
#include "base/result.h"
#include "common/counts/event.h"
#include "common/counts/geometry.h"
#include "common/counts/slot.h"
#include "common/run_shm/file_set.h"
#include "common/saved_code/location.h"

namespace skidless::run_shm {

enum class ToolKind : uint8_t { None, Serve };

// Recording and replay lie under any other tool.
struct Tracing {
  enum class Mode : uint8_t { Off, Record, Replay };
  static constexpr uint32_t kInstructionRules = 2;

  Mode mode = Mode::Off;
  // The first process inherits these: the trace's data directory, and the memory that its processes share.
  int directory_fd = -1;
  int state_fd = -1;
  // Which instructions have events. Under rules 1, those of x86::DecodeOptions::trap_system_state have none.
  uint32_t instruction_rules = kInstructionRules;
};

inline constexpr uint64_t kBlockCountersSize = 32 * kMiB;

// The tool that fixes what a program did not choose. It lies over a served PMU, and needs the portable CPU.
struct Hermetic {
  static constexpr uint64_t kStateSize = 128 * kMiB;
  static constexpr uint64_t kJournalSize = 256 * kMiB;

  bool is_on = false;
  // See syscall_journal.h.
  bool keeps_journal = false;
  uint32_t cpus = 1;
  uint64_t seed = 0;

  uint64_t memory_size() const { return is_on ? kStateSize + (keeps_journal ? kJournalSize : 0) : 0; }
};

struct CodeCacheSettings {
  uint64_t size = 0;  // or 0 for the default
  bool is_saved = false;
};

struct Settings {
  counts::EventSet events;
  // Otherwise a new thread goes on counting in the slot of one that has ended: the sum is the same.
  bool slot_per_thread = false;
  CodeCacheSettings code_cache;
  ToolKind tool = ToolKind::None;
  uint64_t tool_memory_size = 0;
  Tracing tracing;
  // The program sees common/cpuid/portable_cpu.h, and not the host.
  bool portable_cpu = false;
  // The profiler lies over any other tool. It runs if it has memory.
  uint64_t profile_memory_size = 0;
  bool counts_blocks = false;
  bool counts_regions = false;
  Hermetic hermetic;
  counts::Geometry geometry;

  uint64_t private_size() const { return kPageSize + (counts_blocks ? kBlockCountersSize : 0); }
};

enum class NoteKind : uint32_t {
  Uncounted = 1,  // a program that ran natively
  Refused,        // something that the guest asked for and did not get
  Failed,         // the runtime itself gave up on a process
  Warning,        // something that a recording may not have caught
};

struct Note {
  NoteKind kind;
  std::string subject;
  std::string reason;
  uint32_t times = 1;
};

using SlotIndex = uint32_t;

struct ThreadCounts {
  int pid;
  int tid;
  uint32_t process;
  std::string name;
  counts::Slot::State state;
  counts::Counts counts;
  SlotIndex slot = 0;
};

using NoteIndex = uint32_t;

// A thread's slot, mapped behind a page or more of private memory. So one base address reaches both the
// slot and, that far before it, as many bytes that no other process can touch.
struct MappedSlot {
  Mapping mapping;
  counts::Slot* slot = nullptr;
  SlotIndex index = 0;
};

// A process cannot lift the write protection of another's code, so a run has only the first of these.
enum class CodeWrites : uint8_t { Undecided, Protected, Across };

class RegionTable;

class RunShm {
 public:
  // Makes the shared memory. The descriptor is all that another process needs.
  static Result<Fd> create(const Settings& settings);
  static Result<RunShm> attach(int fd);

  const Settings& settings() const;
  // The front end fills it in before the first process starts.
  saved_code::Location& saved_translations() const;

  std::optional<SlotIndex> take_slot();
  void give_back(SlotIndex index);
  static Result<MappedSlot> map_slot(int fd, SlotIndex index, uint64_t private_size = kPageSize);

  // A number from 1 up, which no other call in the run returns.
  uint32_t take_serial();

  // Fails if the other has been chosen.
  bool choose(CodeWrites wanted);

  // Another thread's counts, without a mapping.
  static std::optional<counts::Counts> read_counts(int fd, SlotIndex index);

  // Where in the file the tool's memory starts.
  static uint64_t tool_memory_offset();
  uint64_t profile_memory_offset() const { return tool_memory_offset() + settings().tool_memory_size; }
  uint64_t hermetic_memory_offset() const { return profile_memory_offset() + settings().profile_memory_size; }

  RegionTable& regions() const;
  // The files that have been a program of the run.
  FileSet& programs() const;

  NoteIndex add_note(NoteKind kind, std::string_view subject, std::string_view reason);
  void retract_note(NoteIndex index);

  Result<std::vector<ThreadCounts>> read_threads(int fd) const;
  std::vector<Note> read_notes() const;

 private:
  struct Header;

  explicit RunShm(Mapping mapping) : mapping_(std::move(mapping)) {}
  Header& header() const;
  static uint64_t offset_of(SlotIndex index);

  Mapping mapping_;
};

}  // namespace skidless::run_shm
