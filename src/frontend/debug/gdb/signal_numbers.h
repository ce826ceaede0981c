#pragma once

namespace skidless::debug {

// The protocol numbers signals in its own way, the same on every system.
int protocol_signal(int linux_signal);

}  // namespace skidless::debug
