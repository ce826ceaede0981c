// A trace's events, each together with what its effects say.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/trace/command_line.h"
#include "common/trace/position.h"
#include "common/trace/stream_reader.h"

namespace skidless::listing {

struct MappedFile {
  trace::FileHash hash;
  std::string path;
  GuestRange range;
  uint64_t offset = 0;
  bool is_code = false;
};

struct Entry {
  enum class Outcome : uint8_t { Unfinished, Returned, NotStarted, Restarted, Jumped };

  trace::Position position;
  uint32_t pid = 0;
  uint64_t instructions = 0;             // that the thread has retired
  std::optional<uint64_t> microseconds;  // since the recording began
  bool is_start = false;
  // A Resume that ends a call has that call's number and arguments.
  trace::Event event;
  bool ends_a_call = false;
  std::vector<std::string> texts;
  Outcome outcome = Outcome::Unfinished;
  long result = 0;

  std::string thread_name;  // of a start
  std::string program;      // that it has loaded
  std::vector<std::string> command;
  std::optional<trace::StreamId> forked;
  std::optional<trace::StreamId> execed;
  std::optional<trace::End> end;
  std::vector<MappedFile> files;

  // That of its system call, signal or instruction.
  std::string name() const;
  std::string_view kind() const;
  bool is_call() const {
    return event.cause == trace::Cause::Syscall || event.cause == trace::Cause::VdsoCall;
  }
};

class EntryReader {
 public:
  explicit EntryReader(trace::StreamReader reader) : reader_(std::move(reader)) {}

  // False at the end.
  Result<bool> next(Entry& entry);
  // By all threads, up to the end of the last entry.
  uint64_t instructions() const { return instructions_; }

 private:
  struct Thread {
    uint32_t pid = 0;
    uint64_t instructions = 0;
    std::optional<trace::Event> call;  // that has not returned
    // Its next event counts the instruction that was performed for it.
    bool is_one_ahead = false;
  };

  Result<> begin(Entry& entry);
  void absorb(Entry& entry, const trace::Record& effect);
  void finish_call(Entry& entry, const trace::Registers& registers);

  trace::StreamReader reader_;
  trace::CommandLineFinder command_line_;
  bool has_begun_ = false;
  const trace::Record* next_ = nullptr;
  std::optional<uint64_t> microseconds_;
  uint64_t count_ = 0;
  uint64_t instructions_ = 0;
  std::map<uint32_t, Thread> threads_;
};

// All events of the run, in the order in which they happened, until `take` fails.
Result<> for_each_entry(int directory, const std::function<Result<>(const Entry&)>& take);

}  // namespace skidless::listing
