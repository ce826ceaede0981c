// What is at the other end of a descriptor.
#pragma once

#include <sys/stat.h>

#include <vector>

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

struct Descriptor {
  enum class Kind : uint8_t {
    Immediate,  // a file or a device that never makes its caller wait, or a bad descriptor
    Random,
    Stream,     // a pipe, socket or event descriptor that the run has made
    Inherited,  // a pipe or socket that it shares with its caller
    Device,     // a terminal, most often
  };

  Descriptor(const Caller& caller, uint64_t number);

  // Whether something outside the run may make it ready. A wrong yes only costs real time.
  bool reaches_outside(const Caller& caller) const;

  int fd;
  Kind kind = Kind::Immediate;
  struct stat file {};
};

// The number after each `key` that starts a line of the descriptor's /proc/self/fdinfo file.
std::vector<int> descriptor_facts(const Caller& caller, int fd, std::string_view key);

}  // namespace skidless::hermetic
