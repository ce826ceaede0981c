#pragma once

#include <functional>
#include <string>

#include "base/fd.h"
#include "base/result.h"

namespace skidless::debug {

// A socket that waits for one debugger.
class Listener {
 public:
  // PORT or :PORT on the loopback address, HOST:PORT, or else the path of a new Unix socket.
  static Result<Listener> open(const std::string& address);
  // A Unix socket that has no name but /proc/self/fd/N, in a process that inherits `handle`.
  static Result<Listener> open_nameless(Fd& handle);
  Listener(Listener&& other) noexcept
      : socket_(std::move(other.socket_)),
        name_(std::move(other.name_)),
        owns_file_(std::exchange(other.owns_file_, false)) {}
  Listener& operator=(Listener&&) = delete;
  ~Listener() { close(); }

  // As a debugger names it. If the port was 0, it has the one that the system chose.
  const std::string& name() const { return name_; }
  // Gives no descriptor if it stops waiting first. Either way, nobody else can connect afterwards.
  Fd accept(const std::function<bool()>& keeps_waiting);

 private:
  Listener(Fd socket, std::string name, bool owns_file)
      : socket_(std::move(socket)), name_(std::move(name)), owns_file_(owns_file) {}
  static Result<Listener> open_file(const std::string& path);
  static Result<Listener> open_port(const std::string& address);
  void close();

  Fd socket_;
  std::string name_;
  bool owns_file_;
};

}  // namespace skidless::debug
