#pragma once

#include <functional>

#include "common/replay_rpc/channel.h"
#include "common/replay_rpc/messages.h"

namespace skidless::debug {

// Starts a runtime that obeys this end of a channel, as a child that dies with us. Returns its id.
using Launcher = std::function<Result<int>(int socket)>;

// The one owner of a replay process, which stands somewhere on a timeline.
class Replica {
 public:
  static Result<Replica> launch(const Launcher& launcher);
  Replica(Replica&& other) noexcept
      : channel_(std::move(other.channel_)), pid_(std::exchange(other.pid_, 0)) {}
  Replica& operator=(Replica other) noexcept {
    std::swap(channel_, other.channel_);
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~Replica();

  template <typename Request>
  Result<typename Request::Reply> ask(const Request& request) {
    send(request);
    return receive<typename Request::Reply>();
  }
  // The two halves of that, so that several can work at once.
  void send(const tether::Request& request);
  template <typename Reply>
  Result<Reply> receive() {
    auto answer = channel_.receive<tether::Answer<Reply>>();
    if (!answer) return lost();
    if (const Error* error = std::get_if<Error>(&*answer)) return *error;
    return std::get<Reply>(std::move(*answer));
  }

  // `cost` may be null.
  Result<Replica> copy(tether::Forked* cost = nullptr);
  // In bytes. Finding its share of the memory that no file backs takes as long as a fork.
  uint64_t anonymous_share() const;
  uint64_t anonymous_memory() const;
  uint64_t page_tables() const;

  // Ending a large process takes a while, which nobody need wait for until the end.
  static void wait_for_the_ended();

 private:
  Replica(Fd socket, int pid) : channel_(std::move(socket)), pid_(pid) {}
  static Error lost();

  tether::Channel channel_;
  int pid_;
};

}  // namespace skidless::debug
