// What the profiler tells the front end. Both are of one build, so the encoding has no version.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "common/perf/records.h"

namespace skidless::samples {

// A process from its fork or exec to its next exec. Pids can repeat within a run, and these do not.
using ImageId = uint32_t;

struct Sender {
  ImageId image = 0;
  perf::TaskId task;
  uint64_t time = 0;
};

struct Started {
  perf::TaskId parent;
};

struct Named {
  std::string name;
  bool by_exec = false;

  static auto fields(auto& r) { return std::tie(r.name, r.by_exec); }
};

// Tells a file from a later one at the same path.
struct FileVersion {
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // nanoseconds

  static std::optional<FileVersion> of(int fd);
  auto operator<=>(const FileVersion&) const = default;
};

inline constexpr std::string_view kAnonymous = "//anon";
inline constexpr std::string_view kVdso = "[vdso]";

// Executable memory. It replaces whatever was there.
struct Mapped {
  perf::MappedFile file;
  FileVersion version;
  // In a replay, the path of the trace's copy of the file, which `version` is of.
  std::string copy;

  static auto fields(auto& r) {
    return std::tie(r.file.range, r.file.offset, r.file.major, r.file.minor, r.file.inode, r.file.protection,
                    r.file.flags, r.file.name, r.version, r.copy);
  }
};

// More of the process's perf map. It can end in mid-line.
struct JitNames {
  std::string text;

  static auto fields(auto& r) { return std::tie(r.text); }
};

// In a call chain, marks where a signal came: the address of an instruction, and not of one behind a call.
inline constexpr uint64_t kInterrupted = uint64_t{1} << 63;

// The chain starts with the sample's own address. The values are what has been counted since the
// thread's last sample.
struct Sampled {
  uint32_t event = 0;  // an index into the settings' events
  perf::Sample sample;
  // Time can also pass on the program's behalf.
  enum class Spent : uint8_t { InProgram, InKernel, InSkidless } spent = Spent::InProgram;

  static auto fields(auto& r) {
    return std::tie(r.event, r.spent, r.sample.ip, r.sample.period, r.sample.values, r.sample.callchain,
                    r.sample.branches, r.sample.stack, r.sample.registers);
  }
};

struct Counted {
  std::vector<GuestAddr> addresses;
  std::vector<uint64_t> counts;  // for each address, one for each event

  static auto fields(auto& r) { return std::tie(r.addresses, r.counts); }
};

// A thread numbers the arcs of its exact call graph as it finds them.
using ArcId = uint32_t;
inline constexpr ArcId kNoArc = UINT32_MAX;
inline constexpr size_t kMaxRowsInMessage = 512;

struct ArcFound {
  ArcId id = 0;
  GuestAddr site;    // 0 if the function was entered by no call or jump, as a signal's handler is
  GuestAddr caller;  // where the site's function was entered, which may have another name than the site
  GuestAddr callee;
  // The indices of the regions that the thread was in. Elsewhere, the same call is another arc.
  std::vector<uint32_t> regions;

  static auto fields(auto& r) { return std::tie(r.id, r.site, r.caller, r.callee, r.regions); }
};

struct ArcsCounted {
  ArcId first = 0;
  std::vector<uint64_t> calls;
  // For each arc, one for each event: what happened in those of its calls that were not recursive.
  std::vector<uint64_t> counts;

  static auto fields(auto& r) { return std::tie(r.first, r.calls, r.counts); }
};

// Nodes of a thread's tree of functions. The root is 0, and a node comes after its parent.
struct ContextsCounted {
  struct Context {
    uint32_t parent;
    ArcId function;  // any arc that leads there, or kNoArc for all that the tree had no room for
  };

  uint32_t first = 0;
  std::vector<Context> contexts;
  std::vector<uint64_t> counts;

  static auto fields(auto& r) { return std::tie(r.first, r.contexts, r.counts); }
};

// Asks for the entries of the scope's functions in this part of a file's mapping. See QueueWriter::ask.
struct EntriesWanted {
  uint32_t queue = 0;
  GuestRange range;

  static auto fields(auto& r) { return std::tie(r.queue, r.range); }
};

// Callgrind's client request: the thread's counts so far are a part by themselves.
struct Dumped {
  std::string reason;

  static auto fields(auto& r) { return std::tie(r.reason); }
};

struct Loaded {
  std::string arguments;  // each with a NUL behind it

  static auto fields(auto& r) { return std::tie(r.arguments); }
};

struct Ended {
  perf::TaskId parent;
};

struct ImageEnded {};

struct Message {
  Sender sender;
  std::variant<Started, Named, Mapped, JitNames, Sampled, Counted, ArcFound, ArcsCounted, ContextsCounted,
               EntriesWanted, Dumped, Loaded, Ended, ImageEnded>
      body;

  static auto fields(auto& r) { return std::tie(r.sender, r.body); }
};

// Appends to `bytes`.
void encode(const Message& message, std::vector<std::byte>& bytes);
// The bytes have been in memory that the program could write to, so they may be anything.
[[nodiscard]] bool decode(std::span<const std::byte> bytes, Message& message);

}  // namespace skidless::samples
