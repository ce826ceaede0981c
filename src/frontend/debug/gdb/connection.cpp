#include "frontend/debug/gdb/connection.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace skidless::debug {
namespace {

// A debugger sends nothing but Ctrl-C during a move. What another client sends waits in the kernel.
constexpr size_t kMaxWaiting = 64;

}  // namespace

void Connection::read_more(int patience) {
  const bool has_room = inputs_.size() < kMaxWaiting;
  pollfd source{in_, static_cast<short>(has_room ? POLLIN : POLLRDHUP), 0};
  if (poll(&source, 1, patience) <= 0) return;
  std::array<char, 16384> bytes;
  const ssize_t size = has_room ? read(in_, bytes.data(), bytes.size()) : 0;
  has_ended_ |= size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN);
  for (ssize_t i = 0; i < size; i++) {
    if (auto input = deframer_.take(bytes[i])) inputs_.push_back(std::move(*input));
  }
}

void Connection::write_all(std::string_view bytes) {
  while (!bytes.empty()) {
    if (const ssize_t written = write(out_, bytes.data(), bytes.size()); written >= 0) {
      bytes.remove_prefix(written);
    } else if (pollfd room{out_, POLLOUT, 0}; errno == EAGAIN) {
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      has_ended_ = true;
      return;
    }
  }
}

std::optional<std::string> Connection::receive() {
  while (true) {
    while (inputs_.empty() && !has_ended_) read_more(-1);
    if (inputs_.empty()) return std::nullopt;
    Input input = std::move(inputs_.front());
    inputs_.pop_front();
    const bool is_whole = input.kind == Input::Kind::Packet || input.kind == Input::Kind::Oversized;
    if (is_whole && acknowledges_) write_all("+");
    switch (input.kind) {
      case Input::Kind::Packet: return std::move(input.payload);
      case Input::Kind::Oversized: send(kMalformedReply); break;
      case Input::Kind::Corrupt: acknowledges_ ? write_all("-") : send(kMalformedReply); break;
      case Input::Kind::Resend:
        if (acknowledges_) write_all(last_sent_);
        break;
      case Input::Kind::Interrupt: break;  // the move was over by then
    }
  }
}

void Connection::send(std::string_view payload) {
  last_sent_ = framed(payload);
  write_all(last_sent_);
}

bool Connection::is_interrupted() {
  if (!has_ended_) read_more(0);
  return has_ended_ || std::ranges::count(inputs_, Input::Kind::Interrupt, &Input::kind) != 0;
}

}  // namespace skidless::debug
