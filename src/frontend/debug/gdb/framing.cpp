#include "frontend/debug/gdb/framing.h"

#include <utility>

#include "frontend/debug/gdb/text.h"

namespace skidless::debug {
namespace {

constexpr char kInterrupt = 3;

std::string checksum_of(std::string_view payload) {
  unsigned sum = 0;
  for (const unsigned char byte : payload) sum += byte;
  return {static_cast<char>(sum)};
}

}  // namespace

std::string framed(std::string_view payload) {
  return "$" + std::string(payload) + "#" + to_hex(checksum_of(payload));
}

Input Deframer::finish() {
  state_ = State::Between;
  if (is_oversized_) return {Input::Kind::Oversized};
  if (from_hex(checksum_) != checksum_of(payload_)) return {Input::Kind::Corrupt};
  return {Input::Kind::Packet, std::exchange(payload_, {})};
}

std::optional<Input> Deframer::take(char byte) {
  if (byte == '$') {
    // Within a packet it is escaped, so the last was cut off.
    const bool was_within = state_ != State::Between;
    *this = {};
    state_ = State::Payload;
    return was_within ? std::optional(Input{Input::Kind::Corrupt}) : std::nullopt;
  }
  switch (state_) {
    case State::Between:
      if (byte == kInterrupt) return Input{Input::Kind::Interrupt};
      if (byte == '-') return Input{Input::Kind::Resend};
      break;
    case State::Payload:
      if (byte == '#') {
        state_ = State::Checksum;
      } else if (payload_.size() < kPacketSize) {
        payload_ += byte;
      } else {
        is_oversized_ = true;
      }
      break;
    case State::Checksum:
      checksum_ += byte;
      if (checksum_.size() == 2) return finish();
  }
  return std::nullopt;
}

}  // namespace skidless::debug
