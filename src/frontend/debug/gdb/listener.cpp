#include "frontend/debug/gdb/listener.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <memory>

#include "base/number.h"

namespace skidless::debug {
namespace {

constexpr int kOn = 1;
constexpr int kPatienceMilliseconds = 50;

Error cannot_listen(std::string_view address, std::string cause) {
  return {.what = fmt::format("cannot listen on '{}'", printable(address)),
          .cause = std::move(cause),
          .remedy = "give a free PORT, HOST:PORT, or a short path for a new socket"};
}

std::string name_of(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return address.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                       : fmt::format("{}:{}", host.data(), port.data());
}

}  // namespace

Result<Listener> Listener::open(const std::string& address) {
  const bool has_port =
      address.find(':') != std::string::npos || address.find_first_not_of("0123456789") == std::string::npos;
  return has_port && address.find('/') == std::string::npos ? open_port(address) : open_file(address);
}

Result<Listener> Listener::open_file(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return cannot_listen(path, describe_errno(ENAMETOOLONG));
  path.copy(address.sun_path, path.size());
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // Whoever connects can read all that the program held.
  const mode_t mask = umask(0177);
  const long error = sys::call(SYS_bind, socket.get(), &address, sizeof address);
  umask(mask);
  if (error < 0) return cannot_listen(path, describe_errno(error));
  listen(socket.get(), 1);
  return Listener(std::move(socket), path, true);
}

Result<Listener> Listener::open_port(const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon == std::string::npos ? 0 : colon);
  const std::string port = address.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host == "localhost") host = "127.0.0.1";
  if (!parse_number<uint16_t>(port)) return cannot_listen(address, "a port is a number from 0 to 65535");

  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); error != 0)
    return cannot_listen(address, gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  Fd socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
  if (bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 || listen(socket.get(), 1) != 0)
    return cannot_listen(address, describe_errno(errno));
  std::string name = name_of(socket.get());
  return Listener(std::move(socket), std::move(name), false);
}

Result<Listener> Listener::open_nameless(Fd& handle) {
  const char* chosen = getenv("TMPDIR");
  std::string directory =
      fmt::format("{}/skidless-XXXXXX", chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
  if (mkdtemp(directory.data()) == nullptr) {
    return Error{.what = fmt::format("cannot make the directory '{}'", printable(directory)),
                 .cause = describe_errno(errno),
                 .remedy = "set TMPDIR to a directory that you may write to"};
  }
  // The directory's own path may be too long for a socket.
  const Fd inside(::open(directory.c_str(), O_PATH | O_CLOEXEC));
  auto listener = open_file(fmt::format("/proc/self/fd/{}/socket", inside.get()));
  if (listener) {
    handle = Fd(::open(listener->name_.c_str(), O_PATH | O_CLOEXEC));
    unlink(listener->name_.c_str());
    listener->owns_file_ = false;
    listener->name_ = fmt::format("/proc/self/fd/{}", handle.get());
  }
  rmdir(directory.c_str());
  return listener;
}

void Listener::close() {
  socket_ = {};
  if (std::exchange(owns_file_, false)) unlink(name_.c_str());
}

Fd Listener::accept(const std::function<bool()>& keeps_waiting) {
  Fd connection;
  for (pollfd waiting{socket_.get(), POLLIN, 0}; !connection && keeps_waiting();) {
    if (poll(&waiting, 1, kPatienceMilliseconds) > 0)
      connection = Fd(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  }
  close();
  return connection;
}

}  // namespace skidless::debug
