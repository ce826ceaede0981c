// Packets as they lie on the wire: $PAYLOAD#CHECKSUM.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace skidless::debug {

// The longest payload that we take.
inline constexpr size_t kPacketSize = 0x20000;

std::string framed(std::string_view payload);

struct Input {
  enum class Kind { Packet, Corrupt, Oversized, Interrupt, Resend };

  Kind kind;
  std::string payload;

  bool operator==(const Input&) const = default;
};

// Takes any bytes at all, and never holds more than a packet.
class Deframer {
 public:
  std::optional<Input> take(char byte);

 private:
  enum class State { Between, Payload, Checksum };

  Input finish();

  State state_ = State::Between;
  std::string payload_;
  std::string checksum_;
  bool is_oversized_ = false;
};

}  // namespace skidless::debug
