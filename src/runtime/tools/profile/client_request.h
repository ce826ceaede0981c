// The requests of valgrind.h, callgrind.h and cachegrind.h that bear on what is counted.
#pragma once

#include <string>

#include "runtime/x86/registers.h"

namespace skidless::profile {

struct ClientRequest {
  enum class Kind : uint8_t { Other, AskForValgrind, Start, Stop, Toggle, Zero, Dump };

  Kind kind = Kind::Other;
  std::string reason;  // of a dump
};

// The thread stands at an `xchg %rbx, %rbx`.
ClientRequest client_request_at(const x86::Registers& registers);

}  // namespace skidless::profile
