// What a stream holds. It tells what the program saw, never how the runtime brought that about, so a
// later runtime can replay it. docs/internals/trace-format.md is the reference.
//
// An Event says where a thread stopped. The records up to the next Event are its effects.
#pragma once

#include <array>
#include <csignal>
#include <cstring>
#include <span>
#include <string_view>
#include <tuple>
#include <variant>

#include "base/hash.h"
#include "base/sys.h"
#include "base/units.h"
#include "common/trace/hash.h"

namespace skidless::trace {

using Bytes = std::span<const std::byte>;
// A stream is the life of one address space, from an exec or a fork on. The first program's is 0.
using StreamId = uint32_t;

// Longer data takes several records.
inline constexpr size_t kMaxBytes = 32 * kKiB;
// The recorder pauses far more often, so that no trace can make a replay run on unchecked.
inline constexpr uint64_t kMaxInstructions = uint64_t{1} << 30;

enum class Cause : uint8_t {
  Resume,  // the thread has not run since its last event
  Pause,
  Syscall,
  VdsoCall,
  Instruction,  // the runtime performed it
  Fault,
  Signal,
  Last = Signal,
};

// The `detail` of Cause::Instruction.
enum class Performed : uint8_t {
  Other,
  Interrupt,
  Cpuid,
  Rdtsc,
  Rdtscp,
  Rdrand,
  Rdseed,
  Rdpid,
  Rdpmc,
  Xgetbv,
  Fxsave,
  Xsave
};

struct Event {
  Cause cause = Cause::Resume;
  uint64_t sequence = 0;  // orders the events of the whole run
  uint32_t tid = 0;
  uint64_t instructions = 0;  // since the thread's last event
  GuestAddr pc;
  uint32_t register_hash = 0;
  uint32_t detail = 0;  // a call's number, or a signal
  sys::Args args{};     // a call's, or see signal_arguments

  bool performs_instruction() const { return cause >= Cause::Syscall && cause <= Cause::Instruction; }
  static auto fields(auto& r) {
    return std::tie(r.cause, r.sequence, r.tid, r.instructions, r.pc, r.register_hash, r.detail, r.args);
  }
};

// The first four words of a siginfo's details, of which a fault's address is the first, and then its code and
// errno.
inline sys::Args signal_arguments(const siginfo_t& info) {
  sys::Args args{0, 0, 0, 0, static_cast<uint32_t>(info.si_code), static_cast<uint32_t>(info.si_errno)};
  std::memcpy(args.data(), &info._sifields, 4 * sizeof(uint64_t));
  return args;
}

inline siginfo_t signal_info(int signal, const sys::Args& args) {
  siginfo_t info{
      .si_signo = signal, .si_errno = static_cast<int>(args[5]), .si_code = static_cast<int>(args[4])};
  std::memcpy(&info._sifields, args.data(), 4 * sizeof(uint64_t));
  return info;
}

// A string that the call was given. Only listings use it.
struct Text {
  std::string_view text;
  static auto fields(auto& r) { return std::tie(r.text); }
};

// The general registers in the order of their encodings, then these.
inline constexpr size_t kFlagsIndex = 16;
inline constexpr size_t kFsIndex = 17;
inline constexpr size_t kGsIndex = 18;
inline constexpr size_t kPcIndex = 19;
inline constexpr size_t kRegisterCount = 20;

struct ChangedRegisters {
  uint32_t mask = 0;
  std::array<uint64_t, kRegisterCount> values{};

  bool has(size_t index) const { return (mask >> index & 1) != 0; }
  void set(size_t index, uint64_t value) {
    mask |= 1U << index;
    values[index] = value;
  }
};

struct Registers {
  bool undone = false;  // the event's instruction did not retire after all
  ChangedRegisters changed;
  static auto fields(auto& r) { return std::tie(r.undone, r.changed); }
};

struct Vectors {
  Bytes packed;
  static auto fields(auto& r) { return std::tie(r.packed); }
};

struct Write {
  GuestAddr address;
  Bytes bytes;
  static auto fields(auto& r) { return std::tie(r.address, r.bytes); }
};

struct Zero {
  GuestRange range;
  static auto fields(auto& r) { return std::tie(r.range); }
};

enum class Backing : uint8_t {
  Anonymous,
  File,    // a stored one
  Shared,  // mappings of one `object` show the same memory
  Last = Shared,
};

struct Map {
  GuestRange range;
  uint32_t protection = 0;
  bool grows_down = false;
  Backing backing = Backing::Anonymous;
  FileHash file;
  uint64_t object = 0;
  uint64_t offset = 0;    // in the stored file, or the object
  std::string_view path;  // where the program found the file. Only for showing.

  static auto fields(auto& r) {
    return std::tie(r.range, r.protection, r.grows_down, r.backing, r.file.high, r.file.low, r.object,
                    r.offset, r.path);
  }
};

struct Unmap {
  GuestRange range;
  static auto fields(auto& r) { return std::tie(r.range); }
};

struct Protect {
  GuestRange range;
  uint32_t protection = 0;
  static auto fields(auto& r) { return std::tie(r.range, r.protection); }
};

// mremap of anonymous memory.
struct Move {
  GuestRange from;
  GuestRange to;
  bool keeps_old = false;
  static auto fields(auto& r) { return std::tie(r.from, r.to, r.keeps_old); }
};

// MADV_DONTNEED.
struct Discard {
  GuestRange range;
  static auto fields(auto& r) { return std::tie(r.range); }
};

// The rest of the event comes after everything, in any stream, that has a lower number.
struct Ticket {
  uint64_t number = 0;
  static auto fields(auto& r) { return std::tie(r.number); }
};

enum class Channel : uint8_t { None, Out, Err, Last = Err };

// The program printed these bytes of its memory.
struct Print {
  Channel channel = Channel::None;
  GuestRange range;
  uint32_t hash = 0;
  static auto fields(auto& r) { return std::tie(r.channel, r.range, r.hash); }
};

// It printed these, and its memory no longer has them.
struct PrintBytes {
  Channel channel = Channel::None;
  Bytes bytes;
  static auto fields(auto& r) { return std::tie(r.channel, r.bytes); }
};

// Written before the call. If that fails, the child never appears.
struct Clone {
  uint64_t flags = 0;
  uint64_t stack_top = 0;
  uint32_t child = 0;  // with CLONE_VM, the serial of its Start; else its stream
  static auto fields(auto& r) { return std::tie(r.flags, r.stack_top, r.child); }
};

// Likewise. The stream is missing, too, if the program ran unrecorded.
struct Exec {
  StreamId stream = 0;
  static auto fields(auto& r) { return std::tie(r.stream); }
};

// A thread's first record. It begins an event, and the records after it set all of the registers.
struct Start {
  uint64_t sequence = 0;
  uint32_t tid = 0;
  uint32_t pid = 0;
  uint32_t serial = 0;  // 0 for a stream's first thread
  std::string_view name;
  static auto fields(auto& r) { return std::tie(r.sequence, r.tid, r.pid, r.serial, r.name); }
};

struct Rename {
  std::string_view name;
  static auto fields(auto& r) { return std::tie(r.name); }
};

// A program has been loaded.
struct Image {
  std::string_view path;
  GuestRange stack;
  GuestRange arguments;
  GuestRange environment;
  GuestRange vdso;
  Bytes auxv;
  static auto fields(auto& r) {
    return std::tie(r.path, r.stack, r.arguments, r.environment, r.vdso, r.auxv);
  }
};

struct End {
  bool whole_process = false;
  uint32_t status = 0;
  uint32_t signal = 0;
  static auto fields(auto& r) { return std::tie(r.whole_process, r.status, r.signal); }
};

// A vfork child has left the address space.
struct Gone {
  uint32_t pid = 0;
  static auto fields(auto& r) { return std::tie(r.pid); }
};

// When the event began, since the recording did. An event without one came less than kTimeStep after the
// last. Only listings use it.
struct Time {
  uint64_t microseconds = 0;
  static auto fields(auto& r) { return std::tie(r.microseconds); }
};
inline constexpr uint64_t kTimeStep = 100;

// A record's tag is its place in this list, so new ones go at the end. What its views point to lasts
// until the next record is read.
using Record = std::variant<Event, Start, Text, Registers, Vectors, Write, Zero, Map, Unmap, Protect, Move,
                            Discard, Ticket, Print, PrintBytes, Clone, Exec, Rename, Image, End, Gone, Time>;

inline bool begins_event(const Record& record) {
  return std::holds_alternative<Event>(record) || std::holds_alternative<Start>(record);
}

// Of the general registers and the FS base. Some flags differ between CPUs, so all are left out.
inline uint32_t register_hash(const std::array<uint64_t, 16>& general, uint64_t fs_base) {
  return static_cast<uint32_t>(hash_of(std::as_bytes(std::span(general)), fs_base));
}

}  // namespace skidless::trace
