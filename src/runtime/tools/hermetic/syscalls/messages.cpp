#include "runtime/tools/hermetic/syscalls/messages.h"

#include <sys/signalfd.h>

#include <cstring>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/hermetic/signals.h"
#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"

namespace skidless::hermetic {
namespace {

// More than the kernel takes by default.
constexpr size_t kMaxControlSize = kMiB;

// Empty if there is none, or if it cannot be read.
std::string control_of(const msghdr& header) {
  std::string control(
      header.msg_control != nullptr && header.msg_controllen <= kMaxControlSize ? header.msg_controllen : 0,
      '\0');
  return engine::read_guest({sys::word(header.msg_control)}, control.data(), control.size()) ? control : "";
}

// Calls `edit` for each T in the messages of this type.
template <typename T>
void edit_each(std::string& control, std::initializer_list<int> types, const auto& edit) {
  cmsghdr head{};
  for (size_t at = 0; at + sizeof head <= control.size(); at += CMSG_ALIGN(head.cmsg_len)) {
    std::memcpy(&head, &control[at], sizeof head);
    if (head.cmsg_len < sizeof head || head.cmsg_len > control.size() - at) return;
    if (head.cmsg_level != SOL_SOCKET || std::ranges::find(types, head.cmsg_type) == types.end()) continue;
    for (size_t item = at + sizeof head; item + sizeof(T) <= at + head.cmsg_len; item += sizeof(T)) {
      T value;
      std::memcpy(&value, &control[item], sizeof value);
      edit(value);
      std::memcpy(&control[item], &value, sizeof value);
    }
  }
}

}  // namespace

void virtualize_control_messages(const Caller& caller, uint64_t header_address) {
  const msghdr header = engine::read_guest<msghdr>({header_address}).value_or(msghdr{});
  std::string control = control_of(header);
  edit_each<ucred>(control, {SCM_CREDENTIALS},
                   [&](ucred& sender) { sender.pid = caller.run.ids.shown(sender.pid); });
  edit_each<timeval>(control, {SO_TIMESTAMP_OLD, SO_TIMESTAMP_NEW},
                     [&](timeval& time) { time = timeval_of(caller.date()); });
  edit_each<timespec>(control,
                      {SO_TIMESTAMPNS_OLD, SO_TIMESTAMPNS_NEW, SO_TIMESTAMPING_OLD, SO_TIMESTAMPING_NEW},
                      [&](timespec& time) {
                        if (time.tv_sec != 0) time = timespec_of(caller.date());
                      });
  store(sys::word(header.msg_control), control.data(), control.size());
}

OutgoingMessage::OutgoingMessage(const Caller& caller, uint64_t header_address)
    : given_(header_address),
      header_(engine::read_guest<msghdr>({header_address}).value_or(msghdr{})),
      control_(control_of(header_)) {
  header_.msg_control = control_.data();
  edit_each<ucred>(control_, {SCM_CREDENTIALS},
                   [&](ucred& sender) { sender.pid = caller.run.ids.real(sender.pid); });
  edit_each<int>(control_, {SCM_RIGHTS}, [&](int fd) {
    if (timer_behind(caller, fd) != nullptr) refuse_foreign_timer(caller);
  });
}

void virtualize_signal_records(const Caller& caller, std::string& records) {
  signalfd_siginfo record{};
  for (size_t at = 0; at + sizeof record <= records.size(); at += sizeof record) {
    std::memcpy(&record, &records[at], sizeof record);
    siginfo_t info{};
    info.si_signo = static_cast<int>(record.ssi_signo);
    info.si_code = record.ssi_code;
    const bool is_timer = record.ssi_code == SI_TIMER;
    (is_timer ? info.si_timerid : info.si_pid) = static_cast<int>(is_timer ? record.ssi_tid : record.ssi_pid);
    virtualize(caller.run, caller.task, info);
    record.ssi_code = info.si_code;
    (is_timer ? record.ssi_tid : record.ssi_pid) = is_timer ? info.si_timerid : info.si_pid;
    if (is_timer) record.ssi_overrun = info.si_overrun;
    record.ssi_utime = record.ssi_stime = 0;
    std::memcpy(&records[at], &record, sizeof record);
  }
}

}  // namespace skidless::hermetic
