// The one description of each system call. A row says what the arguments are, which of them the
// kernel writes through, whether the call can wait, and why a recording refuses it. A call such as ioctl
// has a further row for each of its commands.
//
// Rows hold no pointers, since the runtime would have to relocate them at every execve.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/sys.h"
#include "common/abi/syscall_policy.h"

namespace skidless::abi {

enum class Type : uint8_t {
  Absent,
  Int,
  Long,
  Size,
  Hex,
  Mode,
  Signal,
  Pid,  // of a process, a thread or a group
  Descriptor,
  Directory,
  Text,
  Path,  // relative to the argument before it, if that is a Directory
  Pointer,
  // The timeout of a wait for descriptors.
  Milliseconds,
  Timeval,
  Timespec,
  // The mask during a wait: its address, with its size in the next argument, or else the address of those
  // two.
  SignalMask,
  SignalMaskAndSize,
};

// Where an output lies, and how much room it has.
enum class Shape : uint8_t {
  None,
  Fixed,        // `head` bytes
  Array,        // `head` bytes, and a `unit` for each count of argument `by`
  Bits,         // a bit for each count of argument `by`, in whole words
  Pages,        // a byte for each page of the length in argument `by`
  LengthWord,   // argument `by` points to the room's size, which the kernel replaces with the size needed
  SelfSized,    // `head` bytes, and a `unit` for each count of the word at offset `by`
  Indirect,     // `head` bytes that hold the room's size at offset `by`, and its address in the other half
  Vectors,      // an array of iovec, counted by argument `by`
  Message,      // a msghdr
  MessageArray  // an array of mmsghdr, counted by argument `by`
};

// How much of the room the kernel fills.
enum class Extent : uint8_t {
  Whole,    // all, if the call succeeds
  Result,   // as many units as the call returns
  Word,     // as many bytes as the length word says afterwards
  Changes,  // the call does not say, so the bytes are compared, whatever its result
};

struct Arg {
  enum Quirk : uint8_t {
    OnlyIfPositive = 1,  // a result of 0 means that there was nothing to report
    AlsoOnFailure = 2,
    HasHoles = 4,   // the kernel skips padding
    InPlace = 8,    // the address itself matters, or the kernel reads more than it writes
    Lenient = 16,   // the kernel may use less than the room, and a fault there is no error
    NoFollow = 32,  // a path whose last link is not followed
  };

  Type type = Type::Absent;
  Shape shape = Shape::None;
  Extent extent = Extent::Whole;
  uint8_t by = 0;
  uint8_t quirks = 0;
  uint8_t unit = 0;
  uint16_t head = 0;
  // For a path: the flag in argument `by` that reverses NoFollow.
  uint32_t link_flag = 0;

  constexpr bool has(Quirk quirk) const { return (quirks & quirk) != 0; }
  constexpr bool follows_link(const sys::Args& args) const {
    return has(NoFollow) == ((args[by] & link_flag) != 0);
  }
  constexpr Arg operator|(Quirk quirk) const {
    Arg marked = *this;
    marked.quirks |= quirk;
    return marked;
  }
};

struct Waiting {
  Blocking blocking = Blocking::Never;
  // The call does not wait if this argument has one of these flags.
  uint8_t flags_argument = 0;
  uint32_t unless = 0;
};

enum class RefusalReason : uint8_t {
  None,
  Undescribed,
  WritesLater,
  WritesElsewhere,
  ChangesProcessor,
  ChangesPages,
  LeftToRecorder,  // it does not go to the kernel as it is, and the guest gets it all the same
};

struct RefusalRule {
  RefusalReason reason = RefusalReason::None;
  uint8_t error = 0;
};

struct Row {
  uint64_t key;  // a call's number, or a command's value
  char name[40];
  // A command lists the arguments after the one that selects it, or none if they are as its call's.
  std::array<Arg, 6> args{};
  Waiting waiting{};
  RefusalRule refusal{};
};

// The commands of one call.
struct Family {
  long number;
  std::string_view noun;  // "fcntl command"
  uint8_t selector;       // the last argument that selects the command
  uint8_t unknown_error;
  uint64_t (*key_of)(const sys::Args& args);
  std::span<const Row> (*rows)();  // sorted by key
};

// A socket option's key. The row for kAnyOption stands for the rest of its level.
inline constexpr uint32_t kAnyOption = UINT32_MAX;
constexpr uint64_t option_key(uint32_t level, uint32_t option) { return uint64_t{level} << 32 | option; }

std::span<const Row> call_rows();
std::span<const Row> ioctl_rows();
// Null if there is none.
const Row* call_row(long number);
const Family* family_of(long number);

// The rows that apply to one call as it was made.
class Description {
 public:
  Description(long number, const sys::Args& args);
  Description(const Row& call, const Family* family, const Row* command)
      : call_(&call), family_(family), command_(command) {}

  // Each is null if there is none.
  const Row* call() const { return call_; }
  const Family* family() const { return family_; }
  const Row* command() const { return command_; }

  Arg arg(size_t index) const;

 private:
  const Row* call_;
  const Family* family_;
  const Row* command_ = nullptr;
};

std::string_view reason_for(RefusalReason reason);

}  // namespace skidless::abi
