// A trace that does not begin where its run did is divided into epochs. A stream has a segment for each epoch
// in which it ran, and a snapshot before each segment but the one in which it began. The window says which
// epochs the trace still holds.
#pragma once

#include <vector>

#include "common/trace/layout.h"

namespace skidless::trace {

inline constexpr const char* kWindowName = "window";

struct Window {
  Epoch first = 0;
  Epoch last = 0;
  uint32_t first_pid = 0;  // of the command's own process

  // Whether the trace holds the run from its start.
  bool is_from_start() const { return first == 0; }
};

// Without the file, the trace has just epoch 0.
Result<Window> read_window(int directory);
// Replaces it at once. Returns 0 or an errno.
long write_window(int directory, const Window& window);

// The names in the data directory. This moves the descriptor's position, and needs no right to open it.
std::vector<std::string> names_in(int directory);
// Removes the files of the epochs before `first`.
void remove_epochs_before(int directory, Epoch first);

// The streams that descend from no other in the trace, in order.
Result<std::vector<StreamId>> root_streams(int directory);

}  // namespace skidless::trace
