#pragma once

#include <functional>

#include "common/replay_rpc/channel.h"
#include "common/replay_rpc/messages.h"

namespace skidless::debug {

// Starts a runtime that obeys this end of a channel, as a child that dies with us. Returns its id.
using Launcher = std::function<Result<int>(int socket)>;

// The one owner of a replay process, which stands somewhere on a timeline.
class ReplayProcess {
 public:
  static Result<ReplayProcess> launch(const Launcher& launcher);
  ReplayProcess(ReplayProcess&& other) noexcept
      : channel_(std::move(other.channel_)), pid_(std::exchange(other.pid_, 0)) {}
  ReplayProcess& operator=(ReplayProcess other) noexcept {
    std::swap(channel_, other.channel_);
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~ReplayProcess();

  template <typename Request>
  Result<typename Request::Reply> ask(const Request& request) {
    send(request);
    return receive<typename Request::Reply>();
  }
  // The two halves of that, so that several can work at once.
  void send(const replay_rpc::Request& request, int passed_fd = -1);
  template <typename Reply>
  Result<Reply> receive() {
    auto answer = channel_.receive<replay_rpc::Answer<Reply>>();
    if (!answer) return lost();
    if (const Error* error = std::get_if<Error>(&*answer)) return *error;
    return std::get<Reply>(std::move(*answer));
  }

  // `cost` may be null.
  Result<ReplayProcess> copy(replay_rpc::Forked* cost = nullptr);
  // In bytes. Finding its share of the memory that no file backs takes as long as a fork.
  uint64_t anonymous_share() const;
  uint64_t anonymous_memory() const;
  uint64_t page_tables() const;

  // Ending a large process takes a while, which nobody need wait for until the end.
  static void wait_for_the_ended();

 private:
  ReplayProcess(Fd socket, int pid) : channel_(std::move(socket)), pid_(pid) {}
  static Error lost();

  replay_rpc::Channel channel_;
  int pid_;
};

}  // namespace skidless::debug
