// The descriptor of a served event is a listening Unix socket with an abstract name. That needs no
// perf_event_open in the kernel, which containers often forbid. Any process of the run can make it
// readable by connecting, and its name says which event it is wherever it has been passed.
#pragma once

#include <cstdint>
#include <optional>

namespace skidless::serve::doorbell {

// A descriptor or an error.
long open(uint64_t event_id, bool close_on_exec);
std::optional<uint64_t> event_id_of(int fd);

void ring(uint64_t event_id);
void silence(int fd);

}  // namespace skidless::serve::doorbell
