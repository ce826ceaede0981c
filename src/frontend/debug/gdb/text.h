// The ways in which the GDB remote protocol writes numbers and bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace skidless::debug {

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view hex);
// For binary data within a packet.
std::string escaped(std::string_view bytes);
std::optional<std::string> unescaped(std::string_view text);
// For an attribute's value.
std::string xml_text(std::string_view text);

// Reads a packet's arguments from the front. After a mistake it gives zeros, and is no longer `valid`.
class Arguments {
 public:
  explicit Arguments(std::string_view text) : rest_(text) {}

  uint64_t number();
  // Whether that came next.
  bool skip(std::string_view text);
  void expect(std::string_view text) { is_valid_ &= skip(text); }
  // The separator is dropped, and need not be there.
  std::string_view until(char separator);
  // So many bytes, or else all that are left, in hex.
  std::string bytes(uint64_t count);
  std::string bytes();
  // The thread of `pPID.TID` or of `TID`. Any thread and all threads are 0.
  uint32_t thread();

  std::string_view rest() const { return rest_; }
  bool valid() const { return is_valid_; }
  bool complete() const { return is_valid_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool is_valid_ = true;
};

// The protocol numbers signals in its own way, the same on every system.
int protocol_signal(int linux_signal);

}  // namespace skidless::debug
