// System V queues, semaphores and segments, and POSIX queues.
#include <fcntl.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <map>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

IpcObject object_of(IpcObject::Kind kind, uint64_t id) { return {kind, static_cast<uint32_t>(id)}; }

// Only an object with a key can be found from outside the run.
bool has_key(IpcObject object) {
  msqid_ds queue{};
  semid_ds set{};
  if (object.kind == IpcObject::Kind::Queue)
    return sys::call(SYS_msgctl, object.id, IPC_STAT, &queue) < 0 || queue.msg_perm.__key != IPC_PRIVATE;
  return sys::call(SYS_semctl, object.id, 0, IPC_STAT, &set) < 0 || set.sem_perm.__key != IPC_PRIVATE;
}

// `attempt` is the call in a form that does not wait.
long await_object(const Caller& caller, IpcObject object, Nanos timeout, Nanos IpcTable::Entry::*time,
                  const Attempt& attempt) {
  const Answer first = attempt();
  long result = first.value_or(0);
  if (!first) {
    const Wait wait{.until = later(caller.run.now, timeout),
                    .retries = true,
                    .is_outside = timeout != 0 && has_key(object),
                    .object = object};
    result = wait_and_retry(caller, {wait, OnSignal::Fails, -EAGAIN}, attempt);
    if (result == -EINVAL) return -EIDRM;
  }
  if (result < 0) return result;
  caller.run.ipc.entry(object).*time = caller.date();
  serve_waiters(caller, object);
  return result;
}

long transfer_message(const Caller& caller, Syscall call) {
  const bool sends = call.number == SYS_msgsnd;
  uint64_t& flags = call.args[sends ? 3 : 4];
  const bool waits = (flags & IPC_NOWAIT) == 0;
  // The kernel rejects a copy that would wait.
  if (sends || (flags & MSG_COPY) == 0) flags |= IPC_NOWAIT;
  return await_object(caller, object_of(IpcObject::Kind::Queue, call.args[0]), kNever,
                      sends ? &IpcTable::Entry::sent : &IpcTable::Entry::received, [&]() -> Answer {
                        const long result = caller.forward(call);
                        return waits && result == (sends ? -EAGAIN : -ENOMSG) ? std::nullopt : Answer{result};
                      });
}

// The first operation that cannot go ahead. The kernel has just read them all, and found that there is one.
sembuf blocked_operation(const sys::Args& args) {
  std::map<uint16_t, long> values;
  sembuf operation{};
  for (uint32_t i = 0; i < static_cast<uint32_t>(args[2]); i++) {
    operation = engine::read_guest<sembuf>({args[1] + i * sizeof(sembuf)}).value_or(sembuf{});
    long& value =
        values.try_emplace(operation.sem_num, sys::call(SYS_semctl, args[0], operation.sem_num, GETVAL))
            .first->second;
    value += operation.sem_op;
    if (operation.sem_op == 0 ? value != 0 : value < 0) break;
  }
  return operation;
}

long operate(const Caller& caller, const sys::Args& args, uint64_t timeout_address) {
  const auto timeout = read_timespec(timeout_address);
  if (!timeout) return timeout.error();
  return await_object(
      caller, object_of(IpcObject::Kind::Semaphores, args[0]), *timeout, &IpcTable::Entry::sent,
      [&]() -> Answer {
        const timespec none{};
        const long result = caller.forward({SYS_semtimedop, {args[0], args[1], args[2], sys::word(&none)}});
        if (result != -EAGAIN && result != -EINTR) return result;
        const sembuf operation = blocked_operation(args);
        caller.task.awaited_semaphore = {operation.sem_num, operation.sem_op == 0};
        return (operation.sem_flg & IPC_NOWAIT) != 0 ? Answer{-EAGAIN} : std::nullopt;
      });
}

long transfer_posix_message(const Caller& caller, Syscall call) {
  const auto deadline = read_timespec(call.args[4]);
  if (!deadline) return deadline.error();
  const timespec long_ago{};
  call.args[4] = sys::word(&long_ago);
  const auto attempt = [&]() -> Answer {
    const long result = caller.forward(call);
    return result == -ETIMEDOUT ? std::nullopt : Answer{result};
  };
  struct stat queue {};
  sys::call(SYS_fstat, call.args[0], &queue);
  const Wait wait{.until = when_clock_shows(caller, {Clock::Kind::Calendar}, *deadline),
                  .retries = true,
                  .is_outside = queue.st_nlink != 0,
                  .object = {IpcObject::Kind::PosixQueue, queue.st_ino}};
  const Answer first = attempt();
  const long result =
      first ? *first : wait_and_retry(caller, {wait, OnSignal::MayRestart, -ETIMEDOUT}, attempt);
  if (result >= 0) serve_waiters(caller, wait.object);
  return result;
}

long create(const Caller& caller, const Syscall& call, IpcObject::Kind kind) {
  const long id = caller.forward(call);
  if (id < 0) return id;
  if (Nanos& changed = caller.run.ipc.entry(object_of(kind, id)).changed; changed == 0)
    changed = caller.date();
  return id;
}

// A time from before the run stays as it is.
void show_time(const Caller& caller, time_t& time, Nanos noted) {
  if (caller.run.files.is_during_run(time))
    time = static_cast<time_t>((noted != 0 ? noted : caller.date()) / kSecond);
}

void virtualize(const Caller& caller, const IpcTable::Entry& entry, msqid_ds& queue) {
  show_time(caller, queue.msg_ctime, entry.changed);
  show_time(caller, queue.msg_stime, entry.sent);
  show_time(caller, queue.msg_rtime, entry.received);
  for (pid_t* pid : {&queue.msg_lspid, &queue.msg_lrpid}) *pid = caller.run.ids.shown(*pid);
}

void virtualize(const Caller& caller, const IpcTable::Entry& entry, semid_ds& set) {
  show_time(caller, set.sem_ctime, entry.changed);
  show_time(caller, set.sem_otime, entry.sent);
}

void virtualize(const Caller& caller, const IpcTable::Entry& entry, shmid_ds& segment) {
  show_time(caller, segment.shm_ctime, entry.changed);
  for (time_t* time : {&segment.shm_atime, &segment.shm_dtime}) show_time(caller, *time, 0);
  for (pid_t* pid : {&segment.shm_cpid, &segment.shm_lpid}) *pid = caller.run.ids.shown(*pid);
}

// The command is argument `index`, and a Status follows it. Two commands find their object by its place in
// the kernel's table, and return its id.
template <typename Status>
long control(const Caller& caller, const Syscall& call, IpcObject::Kind kind, size_t index,
             std::array<int, 2> by_place) {
  const auto command = static_cast<int>(call.args[index]);
  const long result = caller.forward(call);
  if (result < 0) return result;
  const bool is_by_place = command == by_place[0] || command == by_place[1];
  const IpcObject object = object_of(kind, is_by_place ? result : call.args[0]);
  if (command == IPC_STAT || is_by_place) {
    Status status = engine::read_guest<Status>({call.args[index + 1]}).value_or(Status{});
    virtualize(caller, caller.run.ipc.entry(object), status);
    store(call.args[index + 1], status);
  } else if (command == IPC_SET ||
             (kind == IpcObject::Kind::Semaphores && (command == SETVAL || command == SETALL))) {
    caller.run.ipc.entry(object).changed = caller.date();
    serve_waiters(caller, object);
  }
  return result;
}

long control_semaphores(const Caller& caller, const Syscall& call) {
  const long result =
      control<semid_ds>(caller, call, IpcObject::Kind::Semaphores, 2, {SEM_STAT, SEM_STAT_ANY});
  const auto command = static_cast<int>(call.args[2]);
  if (result >= 0 && command == GETPID) return caller.run.ids.shown(static_cast<int>(result));
  if (result < 0 || (command != GETNCNT && command != GETZCNT)) return result;
  const AwaitedSemaphore asked{static_cast<uint16_t>(call.args[1]), command == GETZCNT};
  return result + std::ranges::count_if(caller.run.tasks(), [&](const Task& task) {
           return task.state == Task::State::Waiting &&
                  task.wait.object == object_of(IpcObject::Kind::Semaphores, call.args[0]) &&
                  task.awaited_semaphore == asked;
         });
}

}  // namespace

Answer ipc_syscall(const Caller& caller, const Syscall& call) {
  switch (call.number) {
    case SYS_msgget: return create(caller, call, IpcObject::Kind::Queue);
    case SYS_semget: return create(caller, call, IpcObject::Kind::Semaphores);
    case SYS_shmget: return create(caller, call, IpcObject::Kind::Segment);
    case SYS_msgctl:
      return control<msqid_ds>(caller, call, IpcObject::Kind::Queue, 1, {MSG_STAT, MSG_STAT_ANY});
    case SYS_shmctl:
      return control<shmid_ds>(caller, call, IpcObject::Kind::Segment, 1, {SHM_STAT, SHM_STAT_ANY});
    case SYS_semctl: return control_semaphores(caller, call);
    case SYS_msgsnd:
    case SYS_msgrcv: return transfer_message(caller, call);
    case SYS_semop: return operate(caller, call.args, 0);
    case SYS_semtimedop: return operate(caller, call.args, call.args[3]);
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive: return transfer_posix_message(caller, call);
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
