#include "runtime/tools/record/recorder.h"

#include <climits>

#include "base/fatal.h"
#include "common/abi/syscall_text.h"
#include "runtime/guest/files.h"
#include "runtime/guest/signals/faults_allowed.h"
#include "runtime/tools/record/epochs.h"
#include "runtime/tools/record/exit_writes.h"
#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

using guest::OwnFd;
using guest::Syscall;
using guest::Thread;
using trace::Cause;
using x86::Reg;

Context& context_of(const Thread& thread) { return static_cast<Context&>(*thread.tool_data[0]); }

bool is_exec(long number) { return number == SYS_execve || number == SYS_execveat; }

// The tool's exec state is the next image's stream and epoch, and then the descriptors that print.
std::span<uint32_t> channels_in(guest::ToolExecState& tool_exec_state) {
  return std::span(tool_exec_state).subspan(2);
}

trace::Performed performed_for(x86::TrapKind kind) {
  switch (kind) {
    case x86::TrapKind::Interrupt: return trace::Performed::Interrupt;
    case x86::TrapKind::Cpuid: return trace::Performed::Cpuid;
    case x86::TrapKind::Rdtsc: return trace::Performed::Rdtsc;
    case x86::TrapKind::Rdtscp: return trace::Performed::Rdtscp;
    case x86::TrapKind::Rdrand: return trace::Performed::Rdrand;
    case x86::TrapKind::Rdseed: return trace::Performed::Rdseed;
    case x86::TrapKind::Rdpid: return trace::Performed::Rdpid;
    case x86::TrapKind::Rdpmc: return trace::Performed::Rdpmc;
    case x86::TrapKind::Xgetbv: return trace::Performed::Xgetbv;
    case x86::TrapKind::Fxsave: return trace::Performed::Fxsave;
    case x86::TrapKind::Xsave: return trace::Performed::Xsave;
    default: return trace::Performed::Other;
  }
}

[[noreturn]] void refuse_native_program() {
  exit_with({.what = "cannot record this program",
             .cause = "only the kernel can run it: it is setuid, unreadable, 32-bit or the like",
             .remedy = "record a readable 64-bit copy without special permissions"});
}

}  // namespace

Result<> Recorder::install(guest::Machine& machine, int state_fd) {
  const auto run = RunState::attach(state_fd);
  if (!run) return run.error();
  auto* recorder = new Recorder(**run, *machine.kernel);
  if ((*run)->session.has_chaos) recorder->chaos_ = std::make_unique<Chaos>(recorder->recording_, machine);
  if ((*run)->session.injects_faults)
    recorder->faults_ = std::make_unique<Faults>((*run)->session.chaos_seed << 20 | (*run)->last_stream);
  machine.kernel = recorder;
  machine.tools.push_back(recorder);
  machine.catches_fatal_signals = true;
  machine.space.cache().require({.trap_outside_results = true, .trap_rdpmc = true});
  machine.space.make_exec_imply_read();
  return {};
}

void Recorder::image_started(Thread& thread, bool is_first) {
  auto owned = std::make_unique<Context>();
  Context& context = *owned;
  thread.tool_data[0] = std::move(owned);
  context.attach(thread);
  context.descriptors.emplace(recording_.run.session);
  if (is_first) {
    const run_shm::Tracing& given = thread.machine.shm.settings().tracing;
    if (!thread.own_fds->adopt(thread, OwnFd::TraceDirectory, given.directory_fd) ||
        !thread.own_fds->adopt(thread, OwnFd::TraceState, given.state_fd)) {
      exit_with({.what = "cannot keep the trace open",
                 .cause = "the program has no descriptor to spare",
                 .remedy = "raise the limit on open files (ulimit -n)"});
    }
    context.descriptors->assume_standard_channels();
    recording_.run.session.first_pid = thread.process->pid;
  }
  context.descriptors->restore_channels(channels_in(thread.tool_exec_state));
  recording_.journal.open(thread, {thread.tool_exec_state[0], thread.tool_exec_state[1]});
  recording_.turns.start_afresh(context);
  recording_.journal.start_thread(0);
  recording_.turns.join_run(context);
  if (chaos_) chaos_->thread_started(context, thread.tool_exec_state[0]);
}

void Recorder::image_loaded(Thread& thread) {
  Journal& journal = recording_.journal;
  const guest::Image& image = thread.machine.image;
  // All of the room that it can grow into, so that no limit of the replay's matters.
  const auto stack = thread.machine.space.areas().find(image.stack.start);
  journal.add(trace::Map{image.stack, static_cast<uint32_t>(stack ? stack->value.protection : 0), true});
  journal.add_memory({{thread.cpu.registers[Reg::Rsp]}, image.stack.end});
  journal.add_memory(image.vdso);
  journal.add(trace::Image{guest::path_of(thread, thread.own_fds->get(OwnFd::Program)), image.stack,
                           image.arguments, image.environment, image.vdso,
                           std::as_bytes(std::span(image.auxv))});
  stop_handled(thread);
}

void Recorder::begin_call(Context& context, uint8_t length) {
  Thread& thread = *context.thread;
  const x86::Registers& r = thread.cpu.registers;
  const auto number = static_cast<int32_t>(r[Reg::Rax]);
  const sys::Args args{r[Reg::Rdi], r[Reg::Rsi], r[Reg::Rdx], r[Reg::R10], r[Reg::R8], r[Reg::R9]};
  recording_.journal.begin(
      {.cause = thread.machine.image.vdso.contains(r.pc) ? Cause::VdsoCall : Cause::Syscall,
       .detail = static_cast<uint32_t>(number),
       .args = args},
      length);
  const uint8_t texts = abi::text_arguments(number);
  for (size_t i = 0; texts >> i != 0; i++) {
    if ((texts >> i & 1) == 0) continue;
    // A null pointer is common, and spared the fault.
    const auto text = args[i] != 0 ? engine::read_guest_string({args[i]}, PATH_MAX) : std::nullopt;
    if (!text) break;
    recording_.journal.add(trace::Text{*text});
  }
  if (std::array<char, abi::kShownData> data; abi::writes_second_argument(number)) {
    const size_t size =
        engine::read_guest_prefix({args[1]}, data.data(), std::min<uint64_t>(args[2], data.size()));
    recording_.journal.add(trace::Text{{data.data(), size}});
  }
  if (!is_exec(number)) return;
  thread.tool_exec_state[0] = ++recording_.run.last_stream;
  thread.tool_exec_state[1] = recording_.journal.epoch();
  context.descriptors->save_channels(channels_in(thread.tool_exec_state));
}

void Recorder::stopped(Thread& thread, const engine::Stop& stop) {
  Journal& journal = recording_.journal;
  journal.observe_writes(true);
  if (chaos_) chaos_->stopped(context_of(thread), stop);
  if (stop.reason == engine::Stop::Reason::Fault) {
    journal.begin({.cause = Cause::Fault,
                   .detail = static_cast<uint32_t>(stop.fault.signal),
                   .args = {stop.fault.address.raw, 0, 0, 0, static_cast<uint32_t>(stop.fault.code)}});
  } else if (stop.reason == engine::Stop::Reason::Trap && stop.trap.kind == x86::TrapKind::Syscall) {
    begin_call(context_of(thread), stop.trap.length);
  } else if (stop.reason == engine::Stop::Reason::Trap) {
    journal.begin(
        {.cause = Cause::Instruction, .detail = static_cast<uint32_t>(performed_for(stop.trap.kind))},
        stop.trap.length);
  }
}

void Recorder::signal_taken(Thread& /*thread*/, const siginfo_t& info) {
  recording_.journal.begin({.cause = Cause::Signal,
                            .detail = static_cast<uint32_t>(info.si_signo),
                            .args = trace::signal_arguments(info)});
}

void Recorder::stop_handled(Thread& thread) {
  recording_.urings.synchronize();
  recording_.journal.finish();
  if (chaos_) chaos_->stop_handled(context_of(thread));
  recording_.turns.look(context_of(thread));
  if (recording_.run.session.keep_last) follow_epochs(recording_, context_of(thread));
}

InsnCount Recorder::deadline(Thread& thread) {
  recording_.views.record_rings();
  recording_.journal.observe_writes(false);
  Context& context = context_of(thread);
  if (recording_.views.needs_stores()) {
    if (!std::exchange(context.logs_stores, true)) {
      thread.machine.space.cache().add_once(engine::store_log());
      thread.cpu.set_reader(engine::store_log(), &recording_.views);
    }
    recording_.views.stack_moved({thread.cpu.registers[Reg::Rsp]});
  }
  return std::min(recording_.turns.next_look(context),
                  chaos_ ? chaos_->deadline(context) : InsnCount::never());
}

std::unique_ptr<guest::ToolData> Recorder::child_planned(Thread& parent, const guest::CloneRequest& request) {
  const guest::FaultsAllowed allowed(recording_.views.any_watched());
  Context& context = context_of(parent);
  context.child = request;
  auto child = std::make_unique<Context>();
  child->birth = request;
  child->birth_number = request.has(CLONE_VM) ? ++last_serial_ : ++recording_.run.last_stream;
  if (request.has(CLONE_CHILD_CLEARTID)) child->exit_addresses->clear_tid = {request.args.child_tid};
  context.exit_addresses_of_child = child->exit_addresses;
  child->descriptors.emplace(recording_.run.session, context.descriptors->for_child(request));

  Turns& turns = recording_.turns;
  if (!request.has(CLONE_VM)) {
    recording_.views.hold_all();
    // Only the child needs to hear, and it will.
    recording_.views.take_news();
    if (recording_.views.needs_review()) recording_.views.review();
    recording_.journal.add_ticket();
  }
  recording_.journal.add(trace::Clone{request.args.flags, request.stack_top, child->birth_number});
  if (!request.has(CLONE_VM)) {
    recording_.deadlock_detector.add_elsewhere(1);
    turns.leave_run(context);
    return child;
  }
  recording_.deadlock_detector.add(1);
  recording_.unborn_threads++;
  turns.threads++;
  if (!request.has(CLONE_THREAD)) turns.processes++;
  if (request.has(CLONE_VFORK)) turns.give_up(context);
  return child;
}

// The kernel has written these. Recording them once too often does no harm.
void Recorder::record_ids_of_child(const guest::CloneRequest& request) {
  const auto add = [&](bool wanted, uint64_t address) {
    if (wanted) recording_.journal.add_memory(GuestRange::sized({address}, sizeof(int)));
  };
  add(request.has(CLONE_PARENT_SETTID), request.args.parent_tid);
  add(request.has(CLONE_PIDFD), request.is_clone3 ? request.args.pidfd : request.args.parent_tid);
  add(request.has(CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID), request.args.child_tid);
}

void Recorder::child_made(Thread& parent, long result) {
  Context& context = context_of(parent);
  const guest::CloneRequest& request = context.child;
  const guest::FaultsAllowed allowed(true);
  Turns& turns = recording_.turns;
  if (!request.has(CLONE_VM)) {
    if (sys::failed(result)) {
      recording_.views.release_all();
      recording_.deadlock_detector.add_elsewhere(-1);
    }
    turns.join_run(context);
  } else if (request.has(CLONE_VFORK) || sys::failed(result)) {
    if (!context.has_turn) turns.take(context);
    turns.threads--;
    if (sys::failed(result)) recording_.unborn_threads--;
    recording_.deadlock_detector.add(-1);
    if (!request.has(CLONE_THREAD)) turns.processes--;
    if (!sys::failed(result)) recording_.journal.add(trace::Gone{static_cast<uint32_t>(result)});
    record_exit_writes(recording_.journal, *context.exit_addresses_of_child);
  }
  // A clone can fail after it has written the pidfd.
  record_ids_of_child(request);
}

void Recorder::thread_started(Thread& thread) {
  const guest::FaultsAllowed allowed(true);
  Context& context = context_of(thread);
  context.attach(thread);
  if (context.birth.has(CLONE_VM)) {
    recording_.turns.take_first(context);
    recording_.journal.start_thread(context.birth_number);
    recording_.unborn_threads--;
  } else {
    if (context.birth.has(CLONE_FILES)) thread.own_fds->forget(OwnFd::TraceStream);
    recording_.journal.open(thread, {context.birth_number, recording_.journal.epoch()});
    recording_.turns.start_afresh(context);
    recording_.journal.start_thread(0);
    recording_.prints.clear();
    recording_.unborn_threads = 0;
    recording_.aio.start_afresh();
    recording_.urings.start_afresh();
    recording_.deadlock_detector.start_afresh();
    record_fork_advice(recording_);
  }
  record_ids_of_child(context.birth);
  recording_.journal.finish();
  recording_.turns.join_run(context);
  if (chaos_) chaos_->thread_started(context, context.birth_number);
}

// The threads of the process have stopped for good, unless an exec fails.
void Recorder::leave_process(Context& context) {
  if (context.is_vfork_child()) return;
  if (recording_.turns.processes == 1) {
    recording_.views.release_all();
    recording_.turns.depart();
  }
  recording_.journal.seal();
}

void Recorder::thread_ending(Thread& thread, bool whole_process) {
  Context* context = find_context(thread);
  if (context == nullptr || !context->has_turn) return;
  Turns& turns = recording_.turns;
  const guest::FaultsAllowed allowed(!whole_process || shares_memory() || !recording_.prints.empty());
  ExitWrites writes(*context, turns.threads > 1);
  if (!whole_process) {
    writes.for_thread();
  } else if (shares_memory()) {
    writes.for_process();
  }
  context->is_alive = false;
  if (whole_process) settle_prints(recording_, *thread.process);
  const bool is_last = whole_process || (!context->is_vfork_child() && --turns.threads == 0);
  if (is_last) recording_.journal.add_ticket();
  recording_.journal.add(trace::End{whole_process, static_cast<uint32_t>(thread.ending.status & 0xff),
                                    static_cast<uint32_t>(thread.ending.signal)});
  if (is_last) leave_process(*context);
  if (is_last && turns.processes == 1) {
    recording_.deadlock_detector.keep_only(0);
  } else if (!context->is_vfork_child()) {
    recording_.deadlock_detector.add(-1);
  }
  const bool is_own_process = context->birth.has(CLONE_VM) && !context->birth.has(CLONE_THREAD);
  if (is_own_process && !context->is_vfork_child()) turns.processes--;
  context->descriptors.reset();
  turns.give_up(*context);
}

void Recorder::exec(Context& context, Syscall& call) {
  Turns& turns = recording_.turns;
  const bool departs = !context.is_vfork_child() && turns.processes == 1;
  const bool shares = shares_memory();
  ExitWrites writes(context, turns.threads > 1);
  {
    const guest::FaultsAllowed allowed(shares);
    if (shares) writes.for_exec();
    settle_prints(recording_, *context.thread->process);
    recording_.journal.add_ticket();
    recording_.journal.add(trace::Exec{context.thread->tool_exec_state[0]});
    leave_process(context);
    // The next image counts this thread as its own.
    if (!departs) recording_.deadlock_detector.add_elsewhere(1);
    turns.give_up(context);
  }
  recording_.kernel.perform(*context.thread, call);
  const guest::FaultsAllowed allowed(true);
  turns.take_first(context);
  if (!departs) recording_.deadlock_detector.add_elsewhere(-1);
  if (departs) {
    turns.stay(context);
    recording_.views.hold_all();
  }
  turns.join_run(context);
  turns.regroup(context);
  if (shares && !writes.undo()) {
    context.thread->machine.shm.add_note(
        run_shm::NoteKind::Warning, "an exec failed late",
        "another process has taken a robust mutex of the caller's, as if its owner had died");
  }
}

void Recorder::perform(Thread& thread, Syscall& call) {
  Context* context = find_context(thread);
  const bool execs = is_exec(call.number) && call.origin == Syscall::Origin::Guest;
  if (context == nullptr && execs) refuse_native_program();
  if (context == nullptr || !context->has_turn) return recording_.kernel.perform(thread, call);
  if (faults_ && faults_->inject(thread, call)) return;
  execs ? exec(*context, call) : record_syscall(recording_, *context, call);
}

}  // namespace skidless::record
