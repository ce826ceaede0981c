#include "runtime/tools/record/aio.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <climits>

#include "runtime/guest/syscalls/handlers.h"
#include "runtime/tools/record/deadline.h"
#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

using guest::Syscall;

// The default of fs.aio-max-nr.
constexpr uint32_t kMaxAioEvents = 65536;

// `whole` is the request's buffer as a vector.
std::optional<Syscall> call_for(const iocb& request, const iovec& whole) {
  const auto transfer = [&](long number, uint64_t vectors, uint64_t count) {
    return Syscall{number,
                   {request.aio_fildes, vectors, count, static_cast<uint64_t>(request.aio_offset), 0,
                    static_cast<uint32_t>(request.aio_rw_flags)}};
  };
  switch (request.aio_lio_opcode) {
    case IOCB_CMD_PREAD: return transfer(SYS_preadv2, sys::word(&whole), 1);
    case IOCB_CMD_PWRITE: return transfer(SYS_pwritev2, sys::word(&whole), 1);
    case IOCB_CMD_PREADV: return transfer(SYS_preadv2, request.aio_buf, request.aio_nbytes);
    case IOCB_CMD_PWRITEV: return transfer(SYS_pwritev2, request.aio_buf, request.aio_nbytes);
    case IOCB_CMD_FSYNC: return Syscall{SYS_fsync, {request.aio_fildes}};
    case IOCB_CMD_FDSYNC: return Syscall{SYS_fdatasync, {request.aio_fildes}};
    default: return std::nullopt;
  }
}

long perform_request(guest::Thread& thread, Syscall call) {
  guest::hide_own_fds(thread, call);
  const long result = thread.perform(call);
  if (result != -ESPIPE) return result;
  // A pipe or socket ignores the offset.
  call.args[3] = UINT64_MAX;
  return thread.perform(call);
}

}  // namespace

void Aio::Queue::wake_waiters() {
  changes++;
  if (waiters != 0) sys::call(SYS_futex, &changes, FUTEX_WAKE, INT_MAX);
}

// The id is the address of the kernel's ring. A library that finds no magic number there makes the calls.
long Aio::set_up(guest::Thread& thread, uint32_t events, GuestAddr id_address) {
  const auto before = engine::read_guest<uint64_t>(id_address);
  if (!before) return -EFAULT;
  if (*before != 0 || events == 0 || events > INT_MAX) return -EINVAL;
  if (events > kMaxAioEvents) return -EAGAIN;
  guest::AddressSpace& space = thread.machine.space;
  const long id = space.map(thread, {{}, kPageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS});
  if (sys::failed(id)) return id;
  if (!engine::write_guest(id_address, id)) {
    space.unmap(thread, {static_cast<uint64_t>(id)}, kPageSize);
    return -EFAULT;
  }
  // The kernel is as generous.
  queues_[id] = std::make_shared<Queue>(Queue{2 * events + kPageSize / sizeof(io_event)});
  return 0;
}

long Aio::submit(Context& context, Queue& queue, GuestAddr address) {
  guest::Thread& thread = *context.thread;
  const auto request = engine::read_guest<iocb>(address);
  if (!request) return -EFAULT;
  if (queue.done.size() >= queue.capacity) return -EAGAIN;
  if (request->aio_lio_opcode == IOCB_CMD_POLL)
    thread.machine.refuse("AIO command IOCB_CMD_POLL",
                          "a recording completes each request as it is submitted");
  const iovec whole{reinterpret_cast<void*>(request->aio_buf), request->aio_nbytes};
  const auto call = call_for(*request, whole);
  if (!call || request->aio_reserved2 != 0 || request->aio_offset < 0) return -EINVAL;
  const bool notifies = (request->aio_flags & IOCB_FLAG_RESFD) != 0;
  if (notifies && !context.descriptors->at(request->aio_resfd)) return -EBADF;

  const long result = perform_request(thread, *call);
  if (result == -EBADF || result == guest::kNotStarted || result == guest::kRestart) return result;
  queue.done.push_back({request->aio_data, address.raw, result, 0});
  queue.wake_waiters();
  if (const uint64_t one = 1; notifies) sys::call(SYS_write, request->aio_resfd, &one, sizeof one);
  return 0;
}

long Aio::submit_all(Context& context, Queue& queue, const Syscall& call) {
  const auto count = static_cast<long>(call.args[1]);
  if (count < 0) return -EINVAL;
  for (long done = 0; done < count;) {
    const auto address = engine::read_guest<GuestAddr>({call.args[2] + done * sizeof(GuestAddr)});
    const long error = address ? submit(context, queue, *address) : -EFAULT;
    if (error == 0) {
      done++;
    } else {
      return done != 0 ? done : error;
    }
  }
  return count;
}

long Aio::collect(Context& context, Queue& queue, const Syscall& call) {
  const auto least = static_cast<long>(call.args[1]);
  const auto most = static_cast<long>(call.args[2]);
  if (least < 0 || least > most) return -EINVAL;
  Deadline deadline;
  if (call.args[4] != 0) {
    const auto span = engine::read_guest<timespec>({call.args[4]});
    if (!span) return -EFAULT;
    deadline = deadline.at_most(is_valid(*span) ? *span : timespec{});
  }
  while (std::ssize(queue.done) < least && !deadline.has_passed()) {
    queue.waiters++;
    const long result =
        wait_on_futex(recording_, context, sys::word(&queue.changes), queue.changes, deadline);
    queue.waiters--;
    if (queue.is_destroyed) return -EINVAL;
    if (result == guest::kNotStarted) return result;
    if (result != -EINTR && result != guest::kRestart) continue;
    if (queue.done.empty()) return -EINTR;
    break;
  }
  const std::vector events(queue.done.begin(), queue.done.begin() + std::min(most, std::ssize(queue.done)));
  if (!events.empty() &&
      !engine::write_guest({call.args[3]}, events.data(), events.size() * sizeof(io_event)))
    return -EFAULT;
  queue.done.erase(queue.done.begin(), queue.done.begin() + std::ssize(events));
  return std::ssize(events);
}

long Aio::perform(Context& context, const Syscall& call) {
  guest::Thread& thread = *context.thread;
  if (call.number == SYS_io_setup) return set_up(thread, call.args[0], {call.args[1]});
  const auto found = queues_.find(call.args[0]);
  // No request is ever in flight, so none can be cancelled.
  if (found == queues_.end() || call.number == SYS_io_cancel) return -EINVAL;
  // Another thread can destroy it while this one waits.
  const std::shared_ptr<Queue> queue = found->second;
  if (call.number == SYS_io_submit) return submit_all(context, *queue, call);
  if (call.number == SYS_io_destroy) {
    queues_.erase(found);
    queue->is_destroyed = true;
    queue->wake_waiters();
    return thread.machine.space.unmap(thread, {call.args[0]}, kPageSize);
  }
  if (call.number == SYS_io_pgetevents && engine::read_guest<uint64_t>({call.args[5]}).value_or(0) != 0) {
    thread.machine.refuse("io_pgetevents with a signal mask",
                          "the recorder's own wait cannot change the mask");
    return -ENOSYS;
  }
  return collect(context, *queue, call);
}

}  // namespace skidless::record
