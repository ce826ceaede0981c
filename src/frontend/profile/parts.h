// The processes and threads of a run, for Valgrind's way of writing one file for each.
#pragma once

#include <deque>
#include <map>

#include "common/samples/messages.h"
#include "frontend/profile/call_tree.h"

namespace skidless::profile {

class Parts {
 public:
  // What a thread has counted between two dumps.
  struct Part {
    uint32_t thread = 0;  // from 1, in its process
    uint32_t dump = 0;    // the one that has ended it, from 1, or else 0
    NodeId root = kRoot;
  };
  // A process, up to an exec.
  struct Program {
    uint32_t pid = 0;
    uint32_t parent_pid = 0;     // 0 for the first
    std::string command;         // printable
    bool comes_of_exec = false;  // or its parent does
    bool has_execed = false;
    std::vector<std::string> dump_reasons;
    std::deque<Part> parts;
  };

  void take(const samples::Message& message);
  // The part that the sender is adding to.
  Part& of(const samples::Sender& sender);
  const std::map<samples::ImageId, Program>& programs() const { return programs_; }

 private:
  struct Threads {
    uint32_t count = 0;
    std::map<uint32_t, size_t> open_parts;  // by tid
  };

  void start(const samples::Sender& sender, uint32_t earlier_pid, bool by_exec);

  std::map<samples::ImageId, Program> programs_;
  std::map<samples::ImageId, Threads> threads_;
  std::map<uint32_t, samples::ImageId> newest_by_pid_;
};

}  // namespace skidless::profile
