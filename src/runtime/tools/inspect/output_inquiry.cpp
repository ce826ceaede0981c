// Finds a text in what the program writes to any descriptor.
#include <sys/socket.h>
#include <sys/uio.h>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/inspect/inquiry.h"

namespace skidless::inspect {
namespace {

// Of the line, on either side of the text.
constexpr size_t kLongestContext = 100;

std::string gathered(uint64_t pieces, uint64_t count, uint64_t size) {
  std::string bytes;
  for (uint64_t i = 0; i < count && bytes.size() < size; i++) {
    const iovec piece = engine::read_guest<iovec>({pieces + i * sizeof(iovec)}).value_or(iovec{});
    bytes += readable_bytes(
        GuestRange::sized({sys::word(piece.iov_base)}, std::min(piece.iov_len, size - bytes.size())));
  }
  return bytes;
}

std::string written_by(const trace::Event& call, uint64_t size) {
  switch (call.detail) {
    case SYS_write:
    case SYS_pwrite64:
    case SYS_sendto: return readable_bytes(GuestRange::sized({call.args[1]}, size));
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2: return gathered(call.args[1], call.args[2], size);
    case SYS_sendmsg: {
      const msghdr message = engine::read_guest<msghdr>({call.args[1]}).value_or(msghdr{});
      return gathered(sys::word(message.msg_iov), message.msg_iovlen, size);
    }
    default: return "";
  }
}

std::string line_around(std::string_view bytes, size_t start, size_t end) {
  const size_t line_start = start == 0 ? 0 : bytes.rfind('\n', start - 1) + 1;
  const size_t first = std::max(line_start, start - std::min(start, kLongestContext));
  return std::string(bytes.substr(first, std::min(bytes.find('\n', end - 1), end + kLongestContext) - first));
}

class OutputInquiry final : public Inquiry {
 public:
  OutputInquiry(const replay::Player& player, std::string text) : player_(player), text_(std::move(text)) {}

  void call_returned(const trace::Event& call, long result) override {
    const auto fd = static_cast<int>(call.args[0]);
    if (call.detail == SYS_close) tails_.erase(fd);
    const std::string written = result > 0 ? written_by(call, result) : "";
    if (written.empty()) return;
    // A text that takes several calls is found in the last.
    std::string& bytes = tails_[fd];
    size_t at = bytes.size() - std::min(bytes.size(), text_.size() - 1);
    for (bytes += written; (at = bytes.find(text_, at)) != std::string::npos;) {
      findings.push_back({replay_rpc::Finding::Kind::Output,
                          call.tid,
                          player_.position(),
                          {},
                          line_around(bytes, at, at + text_.size()),
                          fd});
      at = std::max(at + text_.size(), bytes.find('\n', at));
    }
    bytes.erase(0, bytes.size() - std::min(bytes.size(), text_.size() + kLongestContext));
  }

 private:
  const replay::Player& player_;
  std::string text_;
  std::map<int, std::string> tails_;
};

}  // namespace

std::unique_ptr<Inquiry> inquire_into_output(const replay::Player& player, std::string text) {
  return std::make_unique<OutputInquiry>(player, std::move(text));
}

}  // namespace skidless::inspect
