#include "runtime/tools/profile/profiler.h"

#include "base/clock.h"
#include "base/fatal.h"
#include "common/samples/queue_writer.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/profile/client_request.h"
#include "runtime/tools/profile/sampler.h"

namespace skidless::profile {

using guest::Thread;
using samples::Message;

struct Profiled final : guest::ToolData {
  samples::ImageId image = 0;
  perf::TaskId task;
  perf::TaskId parent;
  std::array<char, 16> name{};  // as last sent
  std::optional<samples::QueueWriter> queue;
  std::optional<Sampler> sampler;
  std::optional<CallCounter> call_counter;
  std::optional<Collection> collection;
  std::optional<PerfMapTap::Call> perf_map_call;
  bool is_entering_region = false;
  // What CALLGRIND_ZERO_STATS goes back to. The slot may have another thread's counts, or another program's.
  counts::Counts kept;
  // What those start with.
  Progress progress;
  CallStack calls;
  Collection::State scope;

  void send(Message& message, perf::TaskId from) {
    message.sender = {image, from, monotonic_time()};
    if (queue) queue->send(message);
  }
  void send(decltype(Message::body) body, perf::TaskId from) {
    Message message{.body = std::move(body)};
    send(message, from);
  }
  void send_name(const std::array<char, 16>& new_name, bool by_exec) {
    name = new_name;
    send(samples::Named{name.data(), by_exec}, task);
  }
};

namespace {

constexpr GuestRange kEverywhere{{}, {UINT64_MAX}};
constexpr size_t kMaxAddressesInMessage = 512;

// What goes with a thread across an exec.
struct ExecState {
  samples::ImageId image;
  perf::TaskId parent;
  Progress progress;
};
static_assert(sizeof(ExecState) <= samples::kExecStateSize);

// An exec keeps the slot. In a replay it does not, but there no two live processes have one pid.
template <typename Use>
void with_exec_state(const Thread& thread, uint32_t ring_size, Use use) {
  const run_shm::RunShm& shm = thread.machine.shm;
  const bool is_replay = shm.settings().tracing.mode == run_shm::Tracing::Mode::Replay;
  const uint64_t place = is_replay ? static_cast<uint32_t>(thread.process->pid) : thread.cpu.slot_index();
  const uint64_t offset =
      shm.profile_memory_offset() + samples::exec_state_offset(ring_size, place % samples::kExecStateCount);
  const auto page =
      Mapping::shared(thread.own_fds->get(guest::OwnFd::RunShm), align_down(offset, kPageSize), kPageSize);
  if (page) use(*reinterpret_cast<ExecState*>(page->data() + offset % kPageSize));
}

perf::TaskId id_of(int pid, int tid) { return {static_cast<uint32_t>(pid), static_cast<uint32_t>(tid)}; }

samples::Counted counts_of(std::span<const engine::Executed> instructions, const samples::Settings& settings,
                           GuestRange vdso) {
  samples::Counted counted;
  for (const auto& [pc, cost, times, estimated_cycles] : instructions) {
    counted.addresses.push_back(pc);
    for (const samples::SampledEvent& sampled : settings.events()) {
      const bool happens = sampled.event != counts::Event::Syscalls || !vdso.contains(pc);
      const uint64_t count = happens ? cost[sampled.event] * static_cast<uint64_t>(times) : 0;
      counted.counts.push_back(sampled.event == counts::Event::EstimatedCycles ? estimated_cycles : count);
    }
  }
  return counted;
}

samples::Counted counts_of(std::span<const models::Miss> misses, const samples::Settings& settings) {
  samples::Counted counted;
  for (const auto& [pc, event, amount] : misses) {
    counted.addresses.push_back(pc);
    for (const samples::SampledEvent& sampled : settings.events())
      counted.counts.push_back(counts::parts_of(sampled.event).has(event) ? amount : 0);
  }
  return counted;
}

template <typename T, typename Use>
void in_pieces(const std::vector<T>& all, Use use) {
  for (size_t at = 0; at < all.size(); at += kMaxAddressesInMessage)
    use(std::span(all).subspan(at, std::min(all.size() - at, kMaxAddressesInMessage)));
}

}  // namespace

Result<> Profiler::install(guest::Machine& machine, int shm_fd) {
  auto header = Mapping::shared(shm_fd, machine.shm.profile_memory_offset(), kPageSize);
  if (!header) return header.error();
  auto* profiler = new Profiler(std::move(*header), machine.tools.size(), machine.shm.settings().events);
  machine.tools.push_back(profiler);
  const samples::Settings& settings = profiler->header().settings;
  // The counts are in the process's own memory until it ends.
  machine.catches_fatal_signals |= settings.exact;
  engine::CodeCache& cache = machine.space.cache();
  if (settings.exact) cache.add(profiler->blocks_);
  if (settings.counts_calls) cache.add(profiler->call_counting_.emplace(machine.shm.settings().events).log);
  if (settings.call_graph == samples::CallGraph::Calls) cache.add(engine::call_log());
  if (settings.scope.can_pause()) profiler->scoping_.emplace(settings.scope, machine);
  if (settings.last_branches) cache.add(engine::branch_log());
  return {};
}

Profiled& Profiler::state_of(const Thread& thread) const {
  return static_cast<Profiled&>(*thread.tool_data[index_]);
}

void Profiler::open_queue(Thread& thread) {
  Profiled& state = state_of(thread);
  state.task = id_of(thread.cpu.slot().shown_pid, thread.cpu.slot().shown_tid);
  auto queue = samples::QueueWriter::open(header(), thread.machine.shm, thread.cpu.slot_index(),
                                          [&thread] { return thread.own_fds->get(guest::OwnFd::RunShm); });
  if (queue) {
    state.queue = std::move(*queue);
  } else {
    thread.machine.shm.add_note(run_shm::NoteKind::Failed, "profiling a thread", queue.error().cause);
  }
}

void Profiler::start_sampling(Thread& thread) {
  Profiled& state = state_of(thread);
  if (call_counting_) {
    state.call_counter.emplace(header().settings, *call_counting_, thread, std::move(state.calls),
                               [&state](auto body) { state.send(std::move(body), state.task); });
  }
  if (scoping_) state.collection.emplace(*scoping_, thread, std::move(state.scope));
  counts::Slot& slot = thread.cpu.slot();
  slot.set_collection(state.kept = slot.fine_collected(), false);
  if (header().settings.exact || header().settings.event_count == 0) return;
  const auto send = [this, &state, &thread](Message& sample) {
    if (header().is_paused) return;
    if (state.name != thread.cpu.slot().name) state.send_name(thread.cpu.slot().name, false);
    state.send(sample, state.task);
  };
  state.sampler.emplace(header().settings, thread.cpu, state.progress, std::move(state.calls), send);
  if (header().settings.time_period == 0) return;
  if (const long error = thread.cpu_timer.start(header().settings.time_period, *state.sampler); error < 0)
    thread.machine.shm.add_note(run_shm::NoteKind::Failed, "starting a timer for cpu-clock",
                                describe_errno(error));
}

void Profiler::take_tick(Thread& thread) {
  if (const auto tick = thread.cpu_timer.take_tick()) state_of(thread).sampler->take_tick(*tick);
}

std::unique_ptr<guest::ToolData> Profiler::child_planned(Thread& parent, const guest::CloneRequest& request) {
  Profiled& own = state_of(parent);
  auto child = std::make_unique<Profiled>();
  child->image = request.has(CLONE_THREAD) ? own.image : header().images++;
  child->parent = own.task;
  if (own.call_counter && request.stack_top == 0) child->calls = own.call_counter->calls();
  if (own.collection && request.stack_top == 0) child->scope = own.collection->state();
  if (!own.sampler) return child;
  child->progress.random = own.sampler->draw_seed();
  if (request.stack_top == 0) child->calls = own.sampler->calls();
  return child;
}

void Profiler::thread_started(Thread& thread) {
  Profiled& state = state_of(thread);
  open_queue(thread);
  state.send(samples::Started{state.parent}, state.task);
  state.send_name(thread.cpu.slot().name, false);
  if (state.task.pid == state.task.tid) {
    // The parent's code may have changed since the fork, so the front end cannot copy that.
    std::unique_lock lock(thread.machine.space);
    std::vector<samples::Mapped> code = code_.all_code();
    lock.unlock();
    for (samples::Mapped& mapped : code) state.send(std::move(mapped), state.task);
  }
  start_sampling(thread);
}

void Profiler::image_started(Thread& thread, bool is_first) {
  thread.tool_data[index_] = std::make_unique<Profiled>();
  Profiled& state = state_of(thread);
  open_queue(thread);
  if (!is_first) {
    with_exec_state(thread, header().ring_size, [&](const ExecState& exec_state) {
      state.image = exec_state.image;
      state.parent = exec_state.parent;
      state.progress = exec_state.progress;
      state.send(samples::ImageEnded{}, state.task);
    });
  }
  state.image = header().images++;
  state.send_name(thread.cpu.slot().name, true);
  start_sampling(thread);
}

void Profiler::image_ending(Thread& thread) {
  Profiled& state = state_of(thread);
  settle(thread, true);
  with_exec_state(thread, header().ring_size, [&](ExecState& exec_state) {
    exec_state = {state.image, state.parent, state.sampler ? state.sampler->progress() : Progress{}};
  });
}

void Profiler::image_loaded(Thread& thread) {
  Profiled& state = state_of(thread);
  for (samples::Mapped& mapped : code_.name_vdso(thread.machine.image.vdso))
    state.send(std::move(mapped), state.task);
  const GuestRange place = thread.machine.image.arguments;
  std::string arguments(place.size(), '\0');
  if (engine::read_guest(place.start, arguments.data(), arguments.size()))
    state.send(samples::Loaded{std::move(arguments)}, state.task);
}

void Profiler::thread_ending(Thread& thread, bool whole_process) {
  // It can die before its image is loaded.
  if (index_ >= thread.tool_data.size() || !thread.tool_data[index_]) return;
  Profiled& state = state_of(thread);
  thread.cpu_timer.stop();
  settle(thread, whole_process);
  state.send(samples::Ended{state.parent}, state.task);
  if (whole_process) state.send(samples::ImageEnded{}, state.task);
}

void Profiler::settle(Thread& thread, bool whole_process) {
  if (auto& sampler = state_of(thread).sampler) return sampler->catch_up();
  if (!header().settings.exact) return;
  const counts::Slot& own = thread.cpu.slot();
  send_counts(thread, kEverywhere,
              [&](const counts::Slot& slot) { return whole_process ? slot.pid == own.pid : &slot == &own; });
  if (call_counting_) send_calls(thread, whole_process);
}

void Profiler::send_calls(Thread& thread, bool whole_process) {
  Profiled& own = state_of(thread);
  std::vector<Thread*> threads;
  std::unique_lock lock(thread.machine.mutex);
  for (const auto& [key, other] : thread.machine.threads()) {
    if (whole_process ? other->process == thread.process : key == &thread) threads.push_back(other.get());
  }
  lock.unlock();
  for (Thread* each : threads) {
    if (index_ >= each->tool_data.size() || !each->tool_data[index_] || !state_of(*each).call_counter)
      continue;
    Profiled& state = state_of(*each);
    state.call_counter->flush([&](auto body) { own.send(std::move(body), state.task); });
  }
}

void Profiler::send_counts(Thread& thread, GuestRange range, const engine::SlotFilter& whose) {
  Profiled& state = state_of(thread);
  std::unique_lock lock(thread.machine.space.cache());
  const std::vector<engine::ExecutedByThread> taken =
      blocks_.take(thread.machine.space.cache(), range, whose);
  lock.unlock();
  for (const engine::ExecutedByThread& executed : taken) {
    const perf::TaskId task = id_of(executed.pid, executed.tid);
    state.send(samples::Named{executed.name.data()}, task);
    in_pieces(executed.instructions, [&](auto piece) {
      state.send(counts_of(piece, header().settings, thread.machine.image.vdso), task);
    });
    in_pieces(executed.misses, [&](auto piece) { state.send(counts_of(piece, header().settings), task); });
  }
}

void Profiler::mapping_changed(Thread& thread, const guest::MappingChange& change) {
  Profiled& state = state_of(thread);
  if (call_counting_)
    call_counting_->mapping_changed(thread.machine.space.cache(), change, code_.would_replace_code(change));
  if (code_.would_replace_code(change)) {
    if (state.sampler) {
      state.sampler->catch_up();
    } else if (header().settings.exact) {
      send_counts(thread, change.range, [](const counts::Slot& /*any*/) { return true; });
      has_sent_unloaded_code_ = true;
    }
    if (scoping_ && change.kind != guest::MappingChange::Kind::Protected) scoping_->forget(change.range);
  }
  for (samples::Mapped& mapped : code_.apply(change)) {
    const bool is_file = mapped.version.size != 0;
    const GuestRange range = mapped.file.range;
    state.send(std::move(mapped), state.task);
    // The front end opens it now, since a build may soon remove it.
    if (!is_file || !state.queue) continue;
    header().settings.scope.has_functions ? ask_for_entries(thread, range) : state.queue->wake_reader();
  }
}

void Profiler::ask_for_entries(Thread& thread, GuestRange range) {
  Profiled& state = state_of(thread);
  while (true) {
    const std::span<const GuestAddr> entries =
        state.queue->ask({{state.image, state.task}, samples::EntriesWanted{thread.cpu.slot_index(), range}});
    scoping_->add_entries(entries);
    if (entries.size() < samples::kLongestAnswer) return;
    range.start = entries.back() + 1;
  }
}

void Profiler::follow_collection(Thread& thread) {
  Profiled& state = state_of(thread);
  counts::Slot& slot = thread.cpu.slot();
  const bool is_paused = !state.collection->is_on();
  if (is_paused == slot.is_paused()) return;
  if (state.sampler) state.sampler->set_paused(is_paused);
  slot.set_collection(slot.fine_collected(), is_paused);
}

void Profiler::zero_counts(Thread& thread) {
  Profiled& state = state_of(thread);
  if (state.sampler)
    return thread.machine.refuse("CALLGRIND_ZERO_STATS", "samples cannot be taken back; try --exact");
  if (has_sent_unloaded_code_) {
    thread.machine.shm.add_note(run_shm::NoteKind::Warning, "CALLGRIND_ZERO_STATS",
                                "the functions of libraries that were unloaded before it keep their counts");
  }
  counts::Slot& own = thread.cpu.slot();
  if (header().settings.exact) {
    const std::lock_guard lock(thread.machine.space.cache());
    blocks_.take(thread.machine.space.cache(), kEverywhere,
                 [&](const counts::Slot& slot) { return &slot == &own; });
  }
  if (state.call_counter) state.call_counter->flush([](const auto& /*dropped*/) {});
  own.set_collection(state.kept, own.is_paused());
  if (state.call_counter) state.call_counter->restart();
}

void Profiler::heed_request(Thread& thread) {
  Profiled& state = state_of(thread);
  const ClientRequest request = client_request_at(thread.cpu.registers);
  using enum ClientRequest::Kind;
  switch (request.kind) {
    case Other: return;
    case AskForValgrind:
      if (header().settings.scope.claims_to_be_valgrind) thread.cpu.registers[x86::Reg::Rdx] = 1;
      return;
    case Start:
    case Stop: return scoping_->set_instrumented(request.kind == Start);
    case Toggle: return state.collection->toggle();
    case Zero: return zero_counts(thread);
    case Dump:
      settle(thread, false);
      state.kept = thread.cpu.slot().fine_collected();
      has_sent_unloaded_code_ = false;
      return state.send(samples::Dumped{request.reason}, state.task);
  }
}

void Profiler::send_jit_names(Thread& thread) {
  Profiled& state = state_of(thread);
  if (!state.perf_map_call) return;
  std::string text = perf_map_.finish(thread, *state.perf_map_call, state.image);
  state.perf_map_call.reset();
  if (!text.empty()) state.send(samples::JitNames{std::move(text)}, state.task);
}

void Profiler::signal_due(Thread& thread, siginfo_t& /*info*/) {
  take_tick(thread);
  send_jit_names(thread);
  if (auto& counter = state_of(thread).call_counter) counter->interrupt();
  if (auto& collection = state_of(thread).collection) collection->interrupt();
  auto& sampler = state_of(thread).sampler;
  if (sampler && header().settings.call_graph == samples::CallGraph::Calls)
    sampler->calls().interrupt(thread.cpu.registers);
}

void Profiler::stopped(Thread& thread, const engine::Stop& stop) {
  Profiled& state = state_of(thread);
  state.perf_map_call = perf_map_.watch(thread, stop, state.image);
  take_tick(thread);
  if (state.sampler) state.sampler->stopped(stop);
  if (state.collection) state.collection->stopped(stop);
  if (stop.reason != engine::Stop::Reason::Trap || stop.trap.kind != x86::TrapKind::Marker) return;
  // No marker is inside what it starts or ends. What starts waits until the thread is about to run.
  state.is_entering_region = stop.trap.operand == x86::kBeginMarker;
  if (stop.trap.operand == x86::kClientRequestMarker) heed_request(thread);
  if (stop.trap.operand == x86::kEndMarker && state.call_counter) state.call_counter->regions_changed();
  if (state.collection && !state.collection->is_on()) follow_collection(thread);
}

void Profiler::stop_handled(Thread& thread) {
  Profiled& state = state_of(thread);
  if (std::exchange(state.is_entering_region, false) && state.call_counter)
    state.call_counter->regions_changed();
}

InsnCount Profiler::deadline(Thread& thread) {
  take_tick(thread);
  send_jit_names(thread);
  Profiled& state = state_of(thread);
  if (state.call_counter) state.call_counter->resume();
  InsnCount deadline = InsnCount::never();
  if (state.collection) {
    deadline = state.collection->resume();
    follow_collection(thread);
  }
  return state.sampler ? std::min(deadline, state.sampler->deadline()) : deadline;
}

}  // namespace skidless::profile
