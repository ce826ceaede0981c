#pragma once

#include <deque>

#include "frontend/debug/gdb/framing.h"

namespace skidless::debug {

inline constexpr std::string_view kMalformedReply = "E16";  // EINVAL
inline constexpr std::string_view kFailedReply = "E01";

// The debugger's end of the wire. It answers for a packet that is damaged or too long.
class Connection {
 public:
  Connection(int in, int out) : in_(in), out_(out) {}

  // Nothing once the debugger has gone.
  std::optional<std::string> receive();
  void send(std::string_view payload);
  // Whether the debugger has sent Ctrl-C since its last packet, or has gone. It does not wait.
  bool is_interrupted();
  void stop_acknowledging() { acknowledges_ = false; }

 private:
  void read_more(int patience);
  void write_all(std::string_view bytes);

  int in_;
  int out_;
  Deframer deframer_;
  std::deque<Input> inputs_;
  std::string last_sent_;
  bool acknowledges_ = true;
  bool has_ended_ = false;
};

}  // namespace skidless::debug
