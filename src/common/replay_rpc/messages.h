// What the debugger's front end asks of a replay process, and what that answers.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "common/trace/position.h"

namespace skidless::replay_rpc {

// Ticks order the positions of a timeline as positions do, and also measure the way between them: an
// instruction takes one, and an event about as many as it costs.
using LogicalTime = uint64_t;
inline constexpr LogicalTime kEventDuration = 1000;

struct Moment {
  LogicalTime time = 0;
  trace::Position position;
  uint32_t tid = 0;  // of the thread that acts next, or 0
  // What it does is a step: an instruction, or taking a signal.
  bool is_before_step = false;
  uint32_t caller_tid = 0;  // of the system call that lies directly behind, or 0
};

// The registers as gdb numbers them.
enum General : uint8_t { Rax, Rbx, Rcx, Rdx, Rsi, Rdi, Rbp, Rsp, R8, Rip = 16, Flags, GeneralCount };

struct Registers {
  std::array<uint64_t, GeneralCount> general{};
  uint64_t fs_base = 0;
  uint64_t gs_base = 0;
  std::string vectors;  // as a trace packs them

  static auto fields(auto& r) { return std::tie(r.general, r.fs_base, r.gs_base, r.vectors); }
};

struct Breakpoint {
  GuestAddr address;
  std::vector<std::string> conditions;  // gdb's bytecode. One must hold, if there are any.

  bool operator==(const Breakpoint&) const = default;
  static auto fields(auto& r) { return std::tie(r.address, r.conditions); }
};

enum class Watch : uint8_t { Change, Read, Access, Write };

struct Watchpoint {
  GuestRange range;
  Watch kind = Watch::Change;

  bool operator==(const Watchpoint&) const = default;
};

inline constexpr uint32_t kAnySyscall = UINT32_MAX;

// What a run looks for.
struct StopCriteria {
  enum class Step : uint8_t { None, Before, After };

  uint32_t pid = 0;
  uint32_t only_tid = 0;  // unless 0, no other thread has a hit
  uint32_t stepper = 0;
  Step step = Step::None;  // where, at a step of `stepper`, there is a hit
  uint64_t signals = 0;    // bit 0 is signal 1
  std::vector<Breakpoint> breakpoints;
  std::vector<Watchpoint> watchpoints;
  std::vector<uint32_t> syscalls;
  bool forks = false;  // as the call returns in the parent

  bool operator==(const StopCriteria&) const = default;
  static auto fields(auto& r) {
    return std::tie(r.pid, r.only_tid, r.stepper, r.step, r.signals, r.breakpoints, r.watchpoints, r.syscalls,
                    r.forks);
  }
};

struct Hit {
  // Of two at one logical time, the later in this list tells more.
  enum class Kind : uint8_t { None, Step, Breakpoint, SyscallEntry, SyscallReturn, Fork, Signal, Watchpoint };

  Kind kind = Kind::None;
  LogicalTime time = 0;
  uint32_t tid = 0;
  int signal = 0;
  GuestAddr address;  // of a watched byte
  Watch watch = Watch::Change;
  uint32_t syscall = 0;
  uint32_t child = 0;
  sys::Args signal_arguments{};

  explicit operator bool() const { return kind != Kind::None; }
  bool supersedes(const Hit& other) const { return std::tie(time, kind) > std::tie(other.time, other.kind); }
};

struct Done {};

// The first request. The process then stands after the first event of the first stream.
struct Begin {
  using Reply = Moment;
  std::vector<trace::StreamId> streams;  // each is forked by the one before
  LogicalTime first_time = 0;

  static auto fields(auto& r) { return std::tie(r.streams, r.first_time); }
};

// Whether code with this path is neither installed nor generated.
inline bool is_own_code(std::string_view path) {
  return path.starts_with('/') && !path.starts_with("/usr/") && !path.starts_with("/lib");
}

// A part of the answer to an inquiry.
struct Finding {
  // An update reads and writes in one instruction, without a lock.
  enum class Kind : uint8_t { Allocation, Release, Output, Read, Write, Update };

  Kind kind = Kind::Write;
  uint32_t tid = 0;
  trace::Position position;
  GuestRange range;
  std::string bytes;
  int fd = -1;
  // What comes from a log has no position at first. From this time on, it comes after so many other accesses,
  // or other calls of the function at `entry`.
  LogicalTime time = 0;
  uint32_t others_before = 0;
  GuestAddr entry;
  bool is_own = false;

  static auto fields(auto& r) {
    return std::tie(r.kind, r.tid, r.position, r.range, r.bytes, r.fd, r.time, r.others_before, r.entry,
                    r.is_own);
  }
};

struct Ahead {
  uint32_t tid = 0;
  uint64_t instructions = 0;  // since its last event
};

// Each of these two comes with the descriptor of the snapshot's directory.
struct SaveSnapshot {
  using Reply = std::vector<Ahead>;
  uint32_t epoch = 0;
};

// In place of Begin.
struct Resume {
  using Reply = Moment;
  trace::Position position;
  uint32_t epoch = 0;
  LogicalTime time = 0;
  std::vector<Ahead> ahead;

  static auto fields(auto& r) { return std::tie(r.position, r.epoch, r.time, r.ahead); }
};

struct Ran {
  Moment now;
  Hit hit;
  bool is_over = false;  // otherwise its time was up
  std::string output;
  std::vector<Hit> hits;  // a scan's last ones, in order
  std::vector<Finding> findings;
  uint64_t page_faults = 0;
  uint64_t user_nanoseconds = 0;
  uint64_t system_nanoseconds = 0;

  static auto fields(auto& r) {
    return std::tie(r.now, r.hit, r.is_over, r.output, r.hits, r.findings, r.page_faults, r.user_nanoseconds,
                    r.system_nanoseconds);
  }
};

// Replays for a few milliseconds, at most to the last position that is past neither limit.
struct Run {
  using Reply = Ran;
  LogicalTime last_time = UINT64_MAX;
  trace::Position last_position;
  StopCriteria criteria;
  // Otherwise it stops at the first hit. A scan goes on, and tells the last that lies before its end.
  // To a scan, a watchpoint's hit lies before the access, and otherwise after it.
  bool scans = false;
  bool prints = false;
  Hit known;  // a hit that the user has been shown
  uint32_t kept_hits = 0;
  // It goes on with the inquiry, and has no points of its own. Otherwise it ends that.
  bool inquires = false;

  static auto fields(auto& r) {
    return std::tie(r.last_time, r.last_position, r.criteria, r.scans, r.prints, r.known, r.kept_hits,
                    r.inquires);
  }
};

// Each of these begins an inquiry.
struct FindOutput {
  using Reply = Done;
  std::string text;

  static auto fields(auto& r) { return std::tie(r.text); }
};

struct HeapFunction {
  // Each is named after one that has its arguments.
  enum class Form : uint8_t { Malloc, Calloc, Realloc, Memalign, PosixMemalign, Free };

  GuestAddr entry;
  Form form = Form::Malloc;
};

struct FindBlocks {
  using Reply = Done;
  GuestAddr address;
  std::vector<HeapFunction> functions;
  std::vector<GuestRange> files;  // the code of those that have them

  static auto fields(auto& r) { return std::tie(r.address, r.functions, r.files); }
};

// Its findings come in pairs, the earlier access first. The process is good for nothing else afterwards.
struct FindRaces {
  using Reply = Done;
};

struct Forked {
  int pid = 0;
  uint64_t touched_bytes = 0;  // about what the parent has written since it last forked
  uint64_t copied_bytes = 0;   // what the child does not share from the start
};

// Comes with the descriptor of the child's channel.
struct Fork {
  using Reply = Forked;
};

struct Thread {
  uint32_t tid = 0;
  std::string name;

  static auto fields(auto& r) { return std::tie(r.tid, r.name); }
};

struct ListThreads {
  using Reply = std::vector<Thread>;
  uint32_t pid = 0;
};

struct Area {
  GuestRange range;
  int protection = 0;
  uint64_t offset = 0;
  bool is_stored = false;
  trace::FileHash file;
  std::string path;

  static auto fields(auto& r) {
    return std::tie(r.range, r.protection, r.offset, r.is_stored, r.file, r.path);
  }
};

struct Layout {
  std::string program;
  std::vector<uint64_t> auxv;
  std::vector<Area> areas;
  uint64_t vector_components = 0;  // those that the CPU has, as in XCR0

  static auto fields(auto& r) { return std::tie(r.program, r.auxv, r.areas, r.vector_components); }
};

struct GetLayout {
  using Reply = Layout;
};

struct GetRegisters {
  using Reply = Registers;
  uint32_t tid = 0;
};

// The reply stops short at the first byte that cannot be read.
struct ReadMemory {
  using Reply = std::string;
  GuestAddr address;
  uint64_t size = 0;
};

// A process that has had any of the rest is off the timeline for good.

// Runs instructions that lie before the next event, and says how many of them Undo can take back.
struct StepUndoably {
  using Reply = uint64_t;
  uint64_t instructions = 0;
};

// The hit is a step, or a change to one of the watchpoints. It has no time and no thread.
struct Undo {
  using Reply = Hit;
  std::vector<Watchpoint> watchpoints;

  static auto fields(auto& r) { return std::tie(r.watchpoints); }
};

// Steps up to the instruction of a Finding's access, from its time. Says how many steps that was.
struct PassAccesses {
  using Reply = uint64_t;
  uint32_t accesses = 0;
};

struct AddMemory {
  using Reply = Done;
  GuestRange range;
};

struct SetRegisters {
  using Reply = Done;
  uint32_t tid = 0;
  Registers registers;

  static auto fields(auto& r) { return std::tie(r.tid, r.registers); }
};

struct WriteMemory {
  using Reply = Done;
  GuestAddr address;
  std::string bytes;

  static auto fields(auto& r) { return std::tie(r.address, r.bytes); }
};

// Runs one thread by itself for a few milliseconds, without the trace.
struct RunDiversion {
  using Reply = Ran;
  uint32_t tid = 0;
  bool steps = false;
  std::vector<Breakpoint> breakpoints;

  static auto fields(auto& r) { return std::tie(r.tid, r.steps, r.breakpoints); }
};

using Request = std::variant<Begin, Run, Fork, ListThreads, GetLayout, GetRegisters, ReadMemory, StepUndoably,
                             Undo, PassAccesses, AddMemory, SetRegisters, WriteMemory, RunDiversion,
                             FindOutput, FindBlocks, FindRaces, SaveSnapshot, Resume>;

}  // namespace skidless::replay_rpc
