#pragma once

#include <optional>

#include "base/fd.h"
#include "base/serialize.h"

namespace skidless::replay_rpc {

// One end of a stream socket, on which requests and replies alternate.
class Channel {
 public:
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  // False if the other end has gone. `passed_fd` is a descriptor to send along.
  template <typename Message>
  bool send(const Message& message, int passed_fd = -1) {
    std::vector<std::byte> bytes(sizeof(uint64_t));
    serialize::encode(bytes, message);
    return send_bytes(bytes, passed_fd);
  }

  template <typename Message>
  std::optional<Message> receive() {
    Message message;
    std::vector<std::byte> bytes;
    if (!receive_bytes(bytes)) return std::nullopt;
    std::span<const std::byte> rest = bytes;
    if (!serialize::decode(rest, message)) return std::nullopt;
    return message;
  }

  // What came with the last message.
  Fd take_passed_fd() { return std::move(passed_fd_); }

 private:
  // The first eight bytes are left for the size.
  bool send_bytes(std::vector<std::byte>& bytes, int passed_fd);
  bool receive_bytes(std::vector<std::byte>& bytes);
  bool receive_exactly(void* to, size_t size);

  Fd socket_;
  Fd passed_fd_;
};

template <typename Reply>
using Answer = std::variant<Reply, Error>;

}  // namespace skidless::replay_rpc
