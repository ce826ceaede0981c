// Ids and times in the data that passes through a descriptor.
#pragma once

#include <sys/socket.h>

#include <string>

#include "runtime/tools/hermetic/caller.h"

namespace skidless::hermetic {

// After a receive: corrects the credentials and timestamps that the kernel has added.
void virtualize_control_messages(const Caller& caller, uint64_t header_address);

// Before a send: a copy of the guest's header with the kernel's ids in its credentials.
class OutgoingMessage {
 public:
  OutgoingMessage(const Caller& caller, uint64_t header_address);

  // What to pass in the place of the guest's address.
  uint64_t address() const { return control_.empty() ? given_ : sys::word(&header_); }

 private:
  uint64_t given_;
  msghdr header_{};
  std::string control_;
};

// Corrects what a read from a signalfd has returned.
void virtualize_signal_records(const Caller& caller, std::string& records);

}  // namespace skidless::hermetic
