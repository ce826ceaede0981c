#include "runtime/tools/record/uring_requests.h"

#include <fmt/core.h>

#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

// Newer than Debian 12's headers.
constexpr uint8_t kOpFtruncate = 55;
constexpr uint8_t kOpBind = 56;
constexpr uint8_t kOpListen = 57;
// No kernel has it.
constexpr uint8_t kOpInvalid = UINT8_MAX;

constexpr std::array<uint8_t, 37> kRecordableOperations{IORING_OP_NOP,
                                                        IORING_OP_READ,
                                                        IORING_OP_READV,
                                                        IORING_OP_READ_FIXED,
                                                        IORING_OP_WRITE,
                                                        IORING_OP_WRITEV,
                                                        IORING_OP_WRITE_FIXED,
                                                        IORING_OP_FSYNC,
                                                        IORING_OP_SYNC_FILE_RANGE,
                                                        IORING_OP_FALLOCATE,
                                                        IORING_OP_FADVISE,
                                                        kOpFtruncate,
                                                        IORING_OP_OPENAT,
                                                        IORING_OP_CLOSE,
                                                        IORING_OP_STATX,
                                                        IORING_OP_RENAMEAT,
                                                        IORING_OP_UNLINKAT,
                                                        IORING_OP_MKDIRAT,
                                                        IORING_OP_SYMLINKAT,
                                                        IORING_OP_LINKAT,
                                                        IORING_OP_SOCKET,
                                                        kOpBind,
                                                        kOpListen,
                                                        IORING_OP_ACCEPT,
                                                        IORING_OP_CONNECT,
                                                        IORING_OP_SEND,
                                                        IORING_OP_SENDMSG,
                                                        IORING_OP_RECV,
                                                        IORING_OP_RECVMSG,
                                                        IORING_OP_SHUTDOWN,
                                                        IORING_OP_POLL_ADD,
                                                        IORING_OP_POLL_REMOVE,
                                                        IORING_OP_EPOLL_CTL,
                                                        IORING_OP_TIMEOUT,
                                                        IORING_OP_TIMEOUT_REMOVE,
                                                        IORING_OP_LINK_TIMEOUT,
                                                        IORING_OP_ASYNC_CANCEL};

bool is_recordable(uint8_t operation) { return std::ranges::count(kRecordableOperations, operation) != 0; }

std::string name_of_operation(uint8_t operation) {
  switch (operation) {
    case IORING_OP_READ: return "IORING_OP_READ";
    case IORING_OP_WRITE: return "IORING_OP_WRITE";
    case IORING_OP_WRITEV: return "IORING_OP_WRITEV";
    case IORING_OP_RECV: return "IORING_OP_RECV";
    case IORING_OP_OPENAT: return "IORING_OP_OPENAT";
    case IORING_OP_MADVISE: return "IORING_OP_MADVISE";
    case IORING_OP_OPENAT2: return "IORING_OP_OPENAT2";
    case IORING_OP_SPLICE: return "IORING_OP_SPLICE";
    case IORING_OP_PROVIDE_BUFFERS: return "IORING_OP_PROVIDE_BUFFERS";
    case IORING_OP_REMOVE_BUFFERS: return "IORING_OP_REMOVE_BUFFERS";
    case IORING_OP_FILES_UPDATE: return "IORING_OP_FILES_UPDATE";
    case IORING_OP_MSG_RING: return "IORING_OP_MSG_RING";
    case IORING_OP_URING_CMD: return "IORING_OP_URING_CMD";
    case IORING_OP_SEND_ZC: return "IORING_OP_SEND_ZC";
    default: return fmt::format("{}", operation);
  }
}

GuestRange range_of(const iovec& vector) {
  return GuestRange::sized({sys::word(vector.iov_base)}, vector.iov_len);
}

void hide_unrecordable_operations(GuestAddr probe) {
  const auto count = engine::read_guest<uint8_t>(probe + offsetof(io_uring_probe, ops_len)).value_or(0);
  for (uint8_t operation = 0; operation < count; operation++) {
    const GuestAddr entry = probe + sizeof(io_uring_probe) + operation * sizeof(io_uring_probe_op);
    if (!is_recordable(operation))
      std::ignore = engine::write_guest(entry, io_uring_probe_op{.op = operation});
  }
}

}  // namespace

Context& UringRequests::runner() const { return recording_.journal.runner(); }

bool UringRequests::is_busy() const {
  return std::ranges::any_of(
      requests_, [](const auto& each) { return each.second.outputs || !each.second.lenders.empty(); });
}

// The request writes what this call would. `outputs` are the fields that stand for its arguments.
void UringRequests::redirect(Request& request, long number,
                             std::initializer_list<std::pair<size_t, __u64*>> outputs, sys::Args args) {
  if (spare_outputs_.empty()) spare_outputs_.push_back(std::make_shared<abi::SyscallOutputs>());
  request.outputs = std::move(spare_outputs_.back());
  spare_outputs_.pop_back();
  for (const auto& [index, field] : outputs) args[index] = *field;
  RecordedMemory memory(recording_.journal);
  request.outputs->prepare(number, args, memory, true);
  for (const auto& [index, field] : outputs) *field = args[index];
}

UringRequests::Objection UringRequests::vet_target(Request& request) {
  const io_uring_sqe& entry = request.entry;
  const Descriptor target = (entry.flags & IOSQE_FIXED_FILE) != 0 ? registered_files_[entry.fd]
                                                                  : runner().descriptors->at(entry.fd);
  request.channel = target.channel;
  if (target.kind == Descriptor::Kind::ProcessMemory)
    return "it would write to a process at an unknown moment";
  return target.kind == Descriptor::Kind::File ? vet_change(target.id) : "";
}

UringRequests::Objection UringRequests::vet_opening(const io_uring_sqe& entry) {
  if (entry.file_index != 0) return "the recorder cannot look at a direct descriptor";
  struct stat status {};
  const bool truncates =
      (entry.open_flags & O_TRUNC) != 0 && sys::call(SYS_newfstatat, entry.fd, entry.addr, &status, 0) == 0;
  return truncates ? vet_change(id_of(status)) : "";
}

UringRequests::Objection UringRequests::vet_change(FileId file) {
  Object* object = find_object(recording_.run, file);
  if (object == nullptr) return {};
  object->is_stored = false;
  return object->mappers != 0 ? "it would change a mapped file at an unknown moment" : "";
}

UringRequests::Objection UringRequests::borrow(Request& request, iovec& input) {
  const GuestRange range = range_of(input);
  const uint64_t first = has_drained_ ? 0 : chain_start_;
  for (auto earlier = requests_.rbegin(); earlier != requests_.rend() && earlier->first >= first; ++earlier) {
    Request& lender = earlier->second;
    const auto overlaps = [&](GuestRange room) { return room.overlaps(range); };
    if (!lender.outputs || std::ranges::none_of(lender.outputs->rooms(), overlaps)) continue;
    std::byte* scratch = earlier->first >= batch_start_ ? lender.outputs->lend(range) : nullptr;
    // A short read leaves the rest as it was.
    if (scratch == nullptr || !engine::read_guest(range.start, scratch, range.size()))
      return "it writes what another request has yet to read, but not from within one buffer of the same "
             "batch";
    input.iov_base = scratch;
    lender.has_lent = true;
    request.lenders.push_back(lender.outputs);
    break;
  }
  return {};
}

UringRequests::Objection UringRequests::gather_inputs(Request& request, io_uring_sqe& entry) {
  const bool is_message = entry.opcode == IORING_OP_SENDMSG;
  const bool is_vector = entry.opcode == IORING_OP_WRITEV;
  const long number = is_message ? SYS_sendmsg : is_vector ? SYS_writev : SYS_write;
  for (const GuestRange piece : pieces_written({number, {0, entry.addr, entry.len}})) {
    iovec& input = request.inputs.emplace_back(iovec{reinterpret_cast<void*>(piece.start.raw), piece.size()});
    if (const Objection objection = borrow(request, input); !objection.empty()) return objection;
  }
  if (request.lenders.empty()) return vet_target(request);
  if (is_message) {
    request.message = engine::read_guest<msghdr>({entry.addr}).value_or(msghdr{});
    request.message.msg_iov = request.inputs.data();
    entry.addr = sys::word(&request.message);
  } else {
    entry.addr = is_vector ? sys::word(request.inputs.data()) : sys::word(request.inputs[0].iov_base);
  }
  return vet_target(request);
}

UringRequests::Objection UringRequests::translate_cancellation(io_uring_sqe& entry) const {
  const uint32_t flags = entry.opcode == IORING_OP_ASYNC_CANCEL ? entry.cancel_flags : 0;
  if (entry.opcode == IORING_OP_POLL_REMOVE && (entry.len & IORING_POLL_UPDATE_USER_DATA) != 0)
    return "a recording cannot change the user data of a poll";
  const auto is_meant = [wanted = entry.addr, own = last_id_](const auto& each) {
    return each.first != own && each.second.entry.user_data == wanted;
  };
  if ((flags & IORING_ASYNC_CANCEL_ALL) != 0 &&
      (flags & (IORING_ASYNC_CANCEL_FD | IORING_ASYNC_CANCEL_ANY)) == 0 &&
      std::ranges::count_if(requests_, is_meant) > 1)
    return "a recording cannot cancel several requests by their user data";
  const auto found = std::ranges::find_if(requests_, is_meant);
  entry.addr = found != requests_.end() ? found->first : 0;
  return {};
}

UringRequests::Objection UringRequests::translate(Request& request, io_uring_sqe& entry) {
  if (!is_recordable(entry.opcode) || entry.__pad2[0] != 0) return "skidless does not know what it writes";
  if ((entry.flags & IOSQE_BUFFER_SELECT) != 0)
    return "with IOSQE_BUFFER_SELECT, the kernel would choose where to write";
  if ((entry.flags & IOSQE_CQE_SKIP_SUCCESS) != 0)
    return "with IOSQE_CQE_SKIP_SUCCESS, the recorder would not see it end";
  if ((entry.flags & IOSQE_FIXED_FILE) == 0 && runner().thread->own_fds->contains(entry.fd)) entry.fd = -1;
  if (entry.opcode == IORING_OP_READ_FIXED || entry.opcode == IORING_OP_WRITE_FIXED) {
    entry.opcode = entry.opcode == IORING_OP_READ_FIXED ? IORING_OP_READ : IORING_OP_WRITE;
    entry.buf_index = 0;
  }
  switch (entry.opcode) {
    case IORING_OP_READ: redirect(request, SYS_read, {{1, &entry.addr}}, {0, 0, entry.len}); break;
    case IORING_OP_READV: redirect(request, SYS_readv, {{1, &entry.addr}}, {0, 0, entry.len}); break;
    case IORING_OP_RECV:
      redirect(request, SYS_recvfrom, {{1, &entry.addr}}, {0, 0, entry.len, entry.msg_flags});
      break;
    case IORING_OP_RECVMSG:
      redirect(request, SYS_recvmsg, {{1, &entry.addr}}, {0, 0, entry.msg_flags});
      break;
    case IORING_OP_STATX: redirect(request, SYS_statx, {{4, &entry.addr2}}, {}); break;
    case IORING_OP_ACCEPT:
      if (entry.addr == 0) break;
      if ((entry.ioprio & IORING_ACCEPT_MULTISHOT) != 0)
        return "each connection would overwrite the one address";
      redirect(request, SYS_accept4, {{1, &entry.addr}, {2, &entry.addr2}}, {});
      break;
    case IORING_OP_WRITE:
    case IORING_OP_WRITEV:
    case IORING_OP_SEND:
    case IORING_OP_SENDMSG: return gather_inputs(request, entry);
    case IORING_OP_FALLOCATE:
    case kOpFtruncate: return vet_target(request);
    case IORING_OP_OPENAT: return vet_opening(entry);
    case IORING_OP_CLOSE: runner().descriptors->close(entry.fd, entry.fd); break;
    case IORING_OP_POLL_REMOVE:
    case IORING_OP_TIMEOUT_REMOVE:
    case IORING_OP_ASYNC_CANCEL: return translate_cancellation(entry);
    default: break;
  }
  return {};
}

io_uring_sqe UringRequests::start(io_uring_sqe entry) {
  const uint64_t id = ++last_id_;
  Request& request = requests_.emplace(id, Request{entry}).first->second;
  has_drained_ |= (entry.flags & IOSQE_IO_DRAIN) != 0;
  if (const Objection objection = translate(request, entry); !objection.empty()) {
    runner().thread->machine.refuse(
        fmt::format("io_uring operation {}", name_of_operation(request.entry.opcode)), objection);
    entry = {.opcode = kOpInvalid, .flags = static_cast<uint8_t>(entry.flags & ~IOSQE_CQE_SKIP_SUCCESS)};
  }
  if ((entry.flags & (IOSQE_IO_LINK | IOSQE_IO_HARDLINK)) == 0) chain_start_ = id + 1;
  entry.user_data = id;
  return entry;
}

void UringRequests::record_printed(const Request& request, uint64_t size) const {
  Journal& journal = recording_.journal;
  journal.add_ticket();
  for (const iovec& input : request.inputs) {
    for (GuestRange rest = range_of(input); !rest.empty() && size != 0;) {
      const auto bytes = journal.buffer().first(std::min({journal.buffer().size(), rest.size(), size}));
      if (engine::read_guest(rest.start, bytes.data(), bytes.size()))
        journal.add(trace::PrintBytes{request.channel, bytes});
      rest.start = rest.start + bytes.size();
      size -= bytes.size();
    }
  }
}

UringCompletion UringRequests::complete(UringCompletion completion) {
  const auto found = requests_.find(completion.user_data);
  // Another ring has sent it.
  if (found == requests_.end()) return completion;
  Request& request = found->second;
  const io_uring_sqe& entry = request.entry;
  completion.user_data = entry.user_data;
  if (request.outputs) {
    RecordedMemory memory(recording_.journal);
    recording_.journal.observe_writes(false);
    completion.result = static_cast<int32_t>(request.outputs->finish(completion.result, memory));
    recording_.journal.observe_writes(true);
    if (!request.has_lent) spare_outputs_.push_back(std::move(request.outputs));
  }
  if (request.channel != trace::Channel::None && completion.result > 0)
    record_printed(request, completion.result);
  if (entry.opcode == IORING_OP_CLOSE) runner().descriptors->close(entry.fd, entry.fd);
  if ((completion.flags & IORING_CQE_F_MORE) == 0) requests_.erase(found);
  return completion;
}

void UringRequests::note_files(uint32_t first, GuestAddr fds, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    const int fd = engine::read_guest<int>(fds + i * sizeof(int)).value_or(-1);
    if (fd != IORING_REGISTER_FILES_SKIP)
      registered_files_[first + i] = fd < 0 ? Descriptor{} : runner().descriptors->at(fd);
  }
}

long UringRequests::perform_register(const guest::Syscall& call) {
  const auto operation = static_cast<uint32_t>(call.args[1]);
  const GuestAddr argument{call.args[2]};
  const auto count = static_cast<uint32_t>(call.args[3]);
  const auto perform = [&](const auto& after_success) {
    const long result = sys::invoke(call.number, call.args);
    if (result >= 0) after_success(result);
    return result;
  };
  switch (operation) {
    case IORING_REGISTER_BUFFERS:
    case IORING_UNREGISTER_BUFFERS:
    case IORING_REGISTER_EVENTFD:
    case IORING_REGISTER_EVENTFD_ASYNC:
    case IORING_UNREGISTER_EVENTFD:
    case IORING_REGISTER_PERSONALITY:
    case IORING_UNREGISTER_PERSONALITY:
    case IORING_REGISTER_ENABLE_RINGS:
    case IORING_REGISTER_IOWQ_AFF:
    case IORING_UNREGISTER_IOWQ_AFF:
    case IORING_REGISTER_FILE_ALLOC_RANGE: return perform([](long /*result*/) {});
    case IORING_REGISTER_IOWQ_MAX_WORKERS:
      return perform([&](long /*result*/) {
        recording_.journal.add_memory(GuestRange::sized(argument, 2 * sizeof(uint32_t)));
      });
    case IORING_REGISTER_PROBE:
      return perform([&](long /*result*/) {
        recording_.journal.add_memory(
            GuestRange::sized(argument, sizeof(io_uring_probe) + count * sizeof(io_uring_probe_op)));
        hide_unrecordable_operations(argument);
      });
    case IORING_REGISTER_FILES: return perform([&](long /*result*/) { note_files(0, argument, count); });
    case IORING_UNREGISTER_FILES: return perform([&](long /*result*/) { registered_files_.clear(); });
    case IORING_REGISTER_FILES_UPDATE: {
      const auto update =
          engine::read_guest<io_uring_files_update>(argument).value_or(io_uring_files_update{});
      return perform([&](long updated) { note_files(update.offset, {update.fds}, updated); });
    }
    case IORING_REGISTER_FILES2: {
      const auto files =
          engine::read_guest<io_uring_rsrc_register>(argument).value_or(io_uring_rsrc_register{});
      // A tag would come back as a completion's user data.
      if (files.tags != 0) break;
      return perform([&](long /*result*/) { note_files(0, {files.data}, files.data != 0 ? files.nr : 0); });
    }
    default: break;
  }
  runner().thread->machine.refuse(fmt::format("io_uring_register operation {}", operation),
                                  "the kernel would get past the recorder's copy of the ring");
  return -EINVAL;
}

}  // namespace skidless::record
