#include "runtime/tools/record/syscalls.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/landlock.h>
#include <sched.h>
#include <sys/mman.h>

#include "common/abi/syscall_policy.h"
#include "runtime/sync/stop_guard.h"
#include "runtime/tools/record/memory_writes.h"
#include "runtime/tools/record/task_states.h"

namespace skidless::record {
namespace {

using guest::Syscall;

// Direct I/O reads whole blocks, also past the end of the file.
bool reads_directly(Context& context, const Syscall& call) {
  const bool reads = call.number == SYS_read || call.number == SYS_pread64 || call.number == SYS_readv ||
                     call.number == SYS_preadv || call.number == SYS_preadv2;
  return reads && call.origin == Syscall::Origin::Guest && call.result > 0 &&
         context.outputs.may_be_direct(call.result) &&
         (sys::call(SYS_fcntl, call.args[0], F_GETFL) & O_DIRECT) != 0;
}

// A process must not stop during its turn.
bool stops_a_process(const Syscall& call) {
  const auto target = static_cast<int>(call.args[0]);
  return guest::sends_stop_signal(call) &&
         (call.number == SYS_tkill || call.number == SYS_tgkill ||
          (call.number == SYS_kill && (target <= 0 || target == sys::call(SYS_getpid))));
}

bool is_alone(const Recording& recording) {
  return recording.turns.threads == 1 && !recording.views.any_watched();
}

bool gives_up_turn(const Recording& recording, Context& context, const Syscall& call) {
  if (call.origin != Syscall::Origin::Guest) return false;
  switch (abi::blocking_of(call.number, call.args)) {
    case abi::Blocking::Never: return stops_a_process(call);
    case abi::Blocking::Maybe: return true;
    case abi::Blocking::OnDescriptor: break;
  }
  // With nobody to let in, giving it up is cheaper than asking.
  return is_alone(recording) || context.descriptors->at(call.args[0]).can_block();
}

// Only chaos and the hunt look at these counts, and all processes would contend for one of them.
void perform_counted(Recording& recording, Context& context, Syscall& call, bool waits) {
  const bool sleeps = recording.deadlock_detector.waits_for_ever(call);
  if (waits) recording.turns.waiting++;
  if (sleeps) recording.deadlock_detector.add(-1);
  recording.kernel.perform(*context.thread, call);
  if (sleeps) recording.deadlock_detector.add(1);
  if (waits) recording.turns.waiting--;
}

long perform_plainly(Recording& recording, Context& context, Syscall& call) {
  const sync::StopGuard guard(recording.run.objects_lock, context.key, call);
  perform_described(recording, context, call, gives_up_turn(recording, context, call));
  return call.result;
}

// The argument that names the descriptor whose file the call changes.
std::optional<size_t> written_descriptor(const Syscall& call) {
  switch (call.number) {
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_ftruncate:
    case SYS_fallocate: return 0;
    case SYS_tee: return 1;
    case SYS_splice:
    case SYS_copy_file_range: return 2;
    case SYS_ioctl:
      return call.args[1] == FICLONE || call.args[1] == FICLONERANGE ? std::optional(0) : std::nullopt;
    default: return std::nullopt;
  }
}

// These would print bytes that are never in the program's memory. Each has an errno that tells the
// program to read and write instead.
std::optional<long> refusal_to_print(long number) {
  switch (number) {
    case SYS_copy_file_range:
    case SYS_ioctl: return -EXDEV;
    case SYS_sendfile:
    case SYS_splice:
    case SYS_tee: return -EINVAL;
    case SYS_sendmmsg: return -ENOSYS;
    default: return std::nullopt;
  }
}

// Where the call starts to write.
uint64_t offset_written(int fd, const Syscall& call, uint64_t size) {
  constexpr uint64_t kNoAppend = 0x20;
  const bool takes_flags = call.number == SYS_pwritev2;
  const uint64_t flags = takes_flags ? call.args[5] : 0;
  if ((flags & RWF_APPEND) != 0 ||
      ((flags & kNoAppend) == 0 && (sys::call(SYS_fcntl, fd, F_GETFL) & O_APPEND) != 0))
    return size;
  if (call.number == SYS_pwrite64 || call.number == SYS_pwritev ||
      (takes_flags && call.args[3] != UINT64_MAX))
    return call.args[3];
  if ((call.number == SYS_splice || call.number == SYS_copy_file_range) && call.args[3] != 0)
    return engine::read_guest<uint64_t>({call.args[3]}).value_or(0);
  return sys::call(SYS_lseek, fd, 0, SEEK_CUR);
}

bool returns_bytes_written(long number) {
  return number != SYS_ftruncate && number != SYS_fallocate && number != SYS_ioctl;
}

// All that the call may change.
Views::Part part_written(Object& object, int fd, const Syscall& call) {
  struct stat status {};
  sys::call(SYS_fstat, fd, &status);
  const auto size = static_cast<uint64_t>(status.st_size);
  const auto from = [](uint64_t start, uint64_t length) {
    return Extent{start, start + std::min(length, UINT64_MAX - start)};
  };
  if (call.number == SYS_ftruncate)
    return {&object, {std::min(size, call.args[1]), std::max(size, call.args[1])}, call.args[1] > size};
  if (call.number == SYS_fallocate) {
    const Extent asked = from(call.args[2], call.args[3]);
    const auto mode = static_cast<int>(call.args[1]) & ~FALLOC_FL_KEEP_SIZE;
    if (mode == 0) return {&object, {size, std::max(size, asked.end)}, true};
    const bool clears = mode == FALLOC_FL_PUNCH_HOLE || mode == FALLOC_FL_ZERO_RANGE;
    return {&object, {asked.start, clears ? asked.end : UINT64_MAX}};
  }
  if (call.number == SYS_ioctl) return {&object};
  const bool has_size = call.number == SYS_write || call.number == SYS_pwrite64;
  return {&object, from(offset_written(fd, call, size), has_size ? call.args[2] : UINT64_MAX)};
}

// Has all who map the file take turns with this process, from here until `stop_changing`.
Object* start_changing(Recording& recording, Context& context, FileId id) {
  Object* object = find_object(recording.run, id);
  if (object == nullptr) return nullptr;
  object->is_stored = false;
  if (object->mappers == 0) return nullptr;
  recording.views.note_writer(*object, !recording.views.maps(id));
  recording.turns.insist_on_sharing(context, object->is_contended);
  return object;
}

void stop_changing(Recording& recording, Context& context) {
  recording.turns.insist_on_sharing(context, false);
}

void change_file(Recording& recording, Context& context, Syscall& call, int fd, FileId id) {
  Object* object = start_changing(recording, context, id);
  // The source of a splice can block.
  const bool gives_up = call.number == SYS_splice;
  if (object == nullptr) return perform_described(recording, context, call, gives_up);
  Views::Part part = part_written(*object, fd, call);
  recording.views.remember(part);
  perform_described(recording, context, call, gives_up);
  if (returns_bytes_written(call.number)) part.extent.end = part.extent.start + std::max(call.result, 0L);
  recording.views.record_changes(part, fd);
  stop_changing(recording, context);
}

void perform_writing(Recording& recording, Context& context, Syscall& call, int fd) {
  const Descriptor target = context.descriptors->at(fd);
  const bool only_resizes = call.number == SYS_ftruncate || call.number == SYS_fallocate;
  if (target.kind == Descriptor::Kind::ProcessMemory) {
    perform_memory_file_write(recording, context, call, fd, {offset_written(fd, call, 0)});
  } else if (target.channel != trace::Channel::None && !only_resizes) {
    const auto refusal = refusal_to_print(call.number);
    if (!refusal) return perform_printing_syscall(recording, context, call, target.channel);
    call.result = *refusal;
  } else if (target.kind == Descriptor::Kind::File) {
    change_file(recording, context, call, fd, target.id);
  } else {
    perform_plainly(recording, context, call);
  }
}

// The file that the call has just truncated by name.
std::optional<FileId> truncated_file(Context& context, const Syscall& call) {
  if (struct stat status{}; call.number == SYS_truncate && sys::call(SYS_stat, call.args[0], &status) == 0)
    return id_of(status);
  const auto request = guest::open_request(call);
  return request && (request->how.flags & O_TRUNC) != 0
             ? std::optional(context.descriptors->at(call.result).id)
             : std::nullopt;
}

// Each right needs a rule of its own, since the ruleset takes only those that it handles.
void allow_trace_files(int ruleset, int directory) {
  constexpr uint64_t kTruncate = 1 << 14;
  for (const uint64_t right : std::initializer_list<uint64_t>{
           LANDLOCK_ACCESS_FS_READ_FILE, LANDLOCK_ACCESS_FS_WRITE_FILE, LANDLOCK_ACCESS_FS_MAKE_REG,
           LANDLOCK_ACCESS_FS_REMOVE_FILE, kTruncate}) {
    const landlock_path_beneath_attr rule{right, directory};
    sys::call(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  }
}

void before_syscall(Recording& recording, const Syscall& call) {
  switch (call.number) {
    case SYS_setuid:
    case SYS_setreuid:
    case SYS_setresuid:
    case SYS_setfsuid:
      // The new user must add files through our descriptor. The directory above stays closed to everyone.
      sys::call(SYS_fchmod, recording.journal.directory(), 0733);
      break;
    case SYS_landlock_restrict_self:
      allow_trace_files(static_cast<int>(call.args[0]), recording.journal.directory());
      break;
    default: break;
  }
}

void after_success(Recording& recording, Context& context, const Syscall& call) {
  if ((call.number == SYS_read || call.number == SYS_pread64) && call.origin == Syscall::Origin::Guest &&
      !is_alone(recording) && context.descriptors->at(call.args[0]).kind == Descriptor::Kind::TaskStat)
    correct_task_state(recording.run, context, GuestRange::sized({call.args[1]}, call.result));
  if (call.number == SYS_set_tid_address) context.exit_addresses->clear_tid = {call.args[0]};
  if (call.number == SYS_set_robust_list) context.exit_addresses->robust_list = {call.args[0]};
  if (const auto id = truncated_file(context, call)) {
    Object* object = start_changing(recording, context, *id);
    if (object == nullptr) return;
    recording.views.note_truncation(*object);
    stop_changing(recording, context);
  }
}

// Returns false, and does nothing, for a call that the table does not leave to the recorder.
bool perform_by_recorder(Recording& recording, Context& context, Syscall& call) {
  if (!abi::is_left_to_recorder(call.number, call.args)) return false;
  switch (call.number) {
    case SYS_futex: call.result = perform_pi_futex(recording, context, call); break;
    case SYS_process_vm_writev: perform_process_vm_writev(recording, context, call); break;
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
    case SYS_io_uring_register: call.result = recording.urings.perform(context, call); break;
    default: call.result = recording.aio.perform(context, call);
  }
  return true;
}

}  // namespace

uint64_t RecordedMemory::writable_size(GuestRange range) {
  guest::Areas& areas = journal_.runner().thread->machine.space.areas();
  GuestAddr end = range.start;
  while (end < range.end) {
    const auto area = areas.find(end);
    // It is a hole, the runtime's own buffer, or what a mapping has grown by.
    if (!area && end == range.start) return engine::read_guest<std::byte>(end) ? range.size() : 0;
    if (!area || (area->value.protection & PROT_WRITE) == 0) break;
    end = std::min(area->range.end, range.end);
  }
  if (end == range.start || engine::read_guest<std::byte>(end - 1)) return end - range.start;
  // A mapped file ends before its mapping does.
  GuestAddr at = range.start;
  while (at < end && engine::read_guest<std::byte>(at)) at = at.page_down() + kPageSize;
  return std::min(at, end) - range.start;
}

void perform_described(Recording& recording, Context& context, Syscall& call, bool gives_up) {
  RecordedMemory memory(recording.journal);
  Syscall performed = call;
  // A receive can copy a datagram, and then drop it for its checksum.
  const bool receives =
      call.number == SYS_recvfrom || call.number == SYS_recvmsg || call.number == SYS_recvmmsg;
  const bool redirect = gives_up && (receives || !is_alone(recording));
  context.outputs.prepare(call.number, performed.args, memory, redirect);
  recording.journal.observe_writes(false);
  if (gives_up) recording.turns.give_up(context);
  if (recording.run.session.has_chaos) {
    perform_counted(recording, context, performed, gives_up);
  } else {
    recording.kernel.perform(*context.thread, performed);
  }
  if (gives_up) recording.turns.take(context);
  recording.journal.observe_writes(false);
  if (reads_directly(context, performed)) context.outputs.distrust_result();
  call.result = context.outputs.finish(performed.result, memory);
  recording.journal.observe_writes(true);
}

bool refuse_if_unrecordable(guest::Thread& thread, Syscall& call) {
  const auto refusal = abi::refusal_of(call.number, call.args);
  if (!refusal) return false;
  thread.machine.refuse(refusal->what, refusal->reason);
  call.result = refusal->error;
  return true;
}

void record_syscall(Recording& recording, Context& context, Syscall& call) {
  if (call.origin == Syscall::Origin::Guest) {
    recording.urings.synchronize();
    if (perform_by_recorder(recording, context, call) || refuse_if_unrecordable(*context.thread, call))
      return;
  }
  // Only the kernel's own software events come this far while the PMU is served.
  if (call.number == SYS_perf_event_open &&
      context.thread->machine.shm.settings().tool != run_shm::ToolKind::Serve)
    context.thread->machine.refuse("the PMU", "it cannot be served under ulimit -f or ulimit -v");
  if (perform_mapping_syscall(recording, context, call) || perform_sigkill(recording, context, call)) return;
  if (call.number == SYS_sched_yield && recording.turns.is_wanted()) {
    call.result = 0;
    return recording.turns.pass(context);
  }
  before_syscall(recording, call);
  if (const auto argument = call.origin == Syscall::Origin::Guest ? written_descriptor(call) : std::nullopt) {
    perform_writing(recording, context, call, static_cast<int>(call.args[*argument]));
  } else {
    guest::follow(*context.descriptors, guest::descriptor_change(call),
                  [&] { return perform_plainly(recording, context, call); });
  }
  if (!sys::failed(call.result)) after_success(recording, context, call);
}

}  // namespace skidless::record
