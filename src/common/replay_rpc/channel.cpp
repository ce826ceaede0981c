#include "common/replay_rpc/channel.h"

#include <sys/socket.h>

#include <cstring>

#include "base/units.h"

namespace skidless::replay_rpc {
namespace {

constexpr uint64_t kLongestMessage = 256 * kMiB;

struct FdMessage {
  size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int fd = -1;
};
static_assert(sizeof(FdMessage) == CMSG_SPACE(sizeof(int)));

}  // namespace

bool Channel::send_bytes(std::vector<std::byte>& bytes, int passed_fd) {
  const uint64_t size = bytes.size() - sizeof size;
  std::memcpy(bytes.data(), &size, sizeof size);
  FdMessage fd_message{.fd = passed_fd};
  for (size_t done = 0; done < bytes.size();) {
    iovec rest{&bytes[done], bytes.size() - done};
    const msghdr message{.msg_iov = &rest,
                         .msg_iovlen = 1,
                         .msg_control = &fd_message,
                         .msg_controllen = passed_fd >= 0 && done == 0 ? sizeof fd_message : 0};
    const long sent = sys::call(SYS_sendmsg, socket_.get(), &message, MSG_NOSIGNAL);
    if (sent < 0 && sent != -EINTR) return false;
    done += std::max(sent, 0L);
  }
  return true;
}

bool Channel::receive_exactly(void* to, size_t size) {
  for (size_t done = 0; done < size;) {
    FdMessage fd_message;
    iovec rest{static_cast<char*>(to) + done, size - done};
    msghdr message{
        .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &fd_message, .msg_controllen = sizeof fd_message};
    const long received = sys::call(SYS_recvmsg, socket_.get(), &message, MSG_CMSG_CLOEXEC);
    if (received == -EINTR) continue;
    if (received <= 0) return false;
    if (fd_message.fd >= 0) passed_fd_ = Fd(fd_message.fd);
    done += received;
  }
  return true;
}

bool Channel::receive_bytes(std::vector<std::byte>& bytes) {
  uint64_t size = 0;
  if (!receive_exactly(&size, sizeof size) || size > kLongestMessage) return false;
  bytes.resize(size);
  return receive_exactly(bytes.data(), size);
}

}  // namespace skidless::replay_rpc
