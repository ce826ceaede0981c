#include "tools/serve/doorbell.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <charconv>

#include "base/fd.h"
#include "tools/serve/shared_memory.h"

namespace skidless::serve::doorbell {
namespace {

constexpr int kBacklog = 4;

std::string name_prefix() {
  return fmt::format("{}skidless-perf-{:016x}-", '\0', shared_root().settings.run_id);
}

long call_with_name(long number, int fd, uint64_t event_id) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length =
      fmt::format("{}{}", name_prefix(), event_id).copy(address.sun_path, sizeof address.sun_path);
  return sys::call(number, fd, &address, offsetof(sockaddr_un, sun_path) + length);
}

}  // namespace

long open(uint64_t event_id, bool close_on_exec) {
  Fd socket(sys::call(SYS_socket, AF_UNIX, SOCK_STREAM | (close_on_exec ? SOCK_CLOEXEC : 0), 0));
  if (!socket) return socket.get();
  if (const long error = call_with_name(SYS_bind, socket.get(), event_id); error < 0) return error;
  if (const long error = sys::call(SYS_listen, socket.get(), kBacklog); error < 0) return error;
  return socket.release();
}

std::optional<uint64_t> event_id_of(int fd) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  if (sys::call(SYS_getsockname, fd, &address, &size) < 0 || address.sun_family != AF_UNIX)
    return std::nullopt;
  const std::string_view name(address.sun_path, sizeof address.sun_path);
  const std::string prefix = name_prefix();
  uint64_t id = 0;
  if (!name.starts_with(prefix) ||
      std::from_chars(name.begin() + prefix.size(), name.end(), id).ec != std::errc{})
    return std::nullopt;
  return id;
}

void ring(uint64_t event_id) {
  const Fd socket(sys::call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (socket) call_with_name(SYS_connect, socket.get(), event_id);
}

// Whether accept would block is the guest's to set, so this asks first.
void silence(int fd) {
  pollfd waiting{fd, POLLIN};
  for (int i = 0; i <= kBacklog && sys::call(SYS_poll, &waiting, 1, 0) == 1; i++) {
    if (!Fd(sys::call(SYS_accept4, fd, nullptr, nullptr, SOCK_CLOEXEC))) return;
  }
}

}  // namespace skidless::serve::doorbell
