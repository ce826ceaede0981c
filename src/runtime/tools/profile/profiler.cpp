#include "runtime/tools/profile/profiler.h"

#include "base/clock.h"
#include "base/fatal.h"
#include "common/samples/queue_writer.h"
#include "runtime/tools/profile/sampler.h"

namespace skidless::profile {

using guest::Thread;
using samples::Message;

struct Profiled final : guest::ToolData {
  samples::ImageId image = 0;
  perf::TaskId task;
  perf::TaskId parent;
  std::array<char, 16> name{};  // as last sent
  std::optional<samples::LaneWriter> lane;
  std::optional<Sampler> sampler;
  // What the sampler starts with.
  Progress progress;
  CallStack calls;

  void send(Message& message, perf::TaskId from) {
    message.sender = {image, from, monotonic_time()};
    if (lane) lane->send(message);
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
constexpr size_t kMostAddressesInMessage = 2048;

// What goes with a thread across an exec.
struct Luggage {
  samples::ImageId image;
  perf::TaskId parent;
  Progress progress;
};
static_assert(sizeof(Luggage) <= samples::kLuggageSize);

// An exec keeps the slot. In a replay it does not, but there no two live processes have one pid.
template <typename Use>
void with_luggage(const Thread& thread, uint32_t ring_size, Use use) {
  const counts::Ledger& ledger = thread.machine.ledger;
  const bool is_replay = ledger.settings().tracing.mode == counts::Tracing::Mode::Replay;
  const uint64_t place = is_replay ? static_cast<uint32_t>(thread.process->pid) : thread.cpu.slot_index();
  const uint64_t offset =
      ledger.profile_memory_offset() + samples::luggage_offset(ring_size, place % samples::kLuggagePlaces);
  const auto page =
      Mapping::shared(thread.own_fds->get(guest::OwnFd::Ledger), align_down(offset, kPageSize), kPageSize);
  if (page) use(*reinterpret_cast<Luggage*>(page->data() + offset % kPageSize));
}

perf::TaskId id_of(int pid, int tid) { return {static_cast<uint32_t>(pid), static_cast<uint32_t>(tid)}; }

samples::Counted counts_of(std::span<const x86::Executed> instructions, const samples::Settings& settings,
                           GuestRange vdso) {
  samples::Counted counted;
  for (const auto& [pc, cost, times] : instructions) {
    counted.addresses.push_back(pc);
    for (const samples::SampledEvent& sampled : settings.events()) {
      const bool happens = sampled.event != counts::Event::Syscalls || !vdso.contains(pc);
      counted.counts.push_back(happens ? cost[sampled.event] * static_cast<uint64_t>(times) : 0);
    }
  }
  return counted;
}

}  // namespace

Result<> Profiler::install(guest::Machine& machine, int ledger_fd) {
  auto exchange = Mapping::shared(ledger_fd, machine.ledger.profile_memory_offset(), kPageSize);
  if (!exchange) return exchange.error();
  auto* profiler = new Profiler(std::move(*exchange), machine.tools.size());
  machine.tools.push_back(profiler);
  const samples::Settings& settings = profiler->exchange().settings;
  // The counts are in the process's own memory until it ends.
  machine.catches_fatal_signals |= settings.exact;
  if (settings.call_graph == samples::CallGraph::Calls) machine.space.cache().log_calls();
  machine.space.cache().widen_options({}, settings.last_branches);
  return {};
}

Profiled& Profiler::state_of(const Thread& thread) const {
  return static_cast<Profiled&>(*thread.tool_data[index_]);
}

void Profiler::open_lane(Thread& thread) {
  Profiled& state = state_of(thread);
  state.task = id_of(thread.cpu.slot().shown_pid, thread.cpu.slot().shown_tid);
  auto lane = samples::LaneWriter::open(exchange(), thread.machine.ledger, thread.cpu.slot_index(),
                                        [&thread] { return thread.own_fds->get(guest::OwnFd::Ledger); });
  if (lane) {
    state.lane = std::move(*lane);
  } else {
    thread.machine.ledger.add_note(counts::NoteKind::Failed, "profiling a thread", lane.error().cause);
  }
}

void Profiler::start_sampling(Thread& thread) {
  if (exchange().settings.exact) return;
  Profiled& state = state_of(thread);
  const auto send = [&state, &thread](Message& sample) {
    if (state.name != thread.cpu.slot().name) state.send_name(thread.cpu.slot().name, false);
    state.send(sample, state.task);
  };
  state.sampler.emplace(exchange().settings, thread.cpu, state.progress, std::move(state.calls), send);
}

std::unique_ptr<guest::ToolData> Profiler::child_planned(Thread& parent, const guest::CloneRequest& request) {
  Profiled& own = state_of(parent);
  auto child = std::make_unique<Profiled>();
  child->image = request.has(CLONE_THREAD) ? own.image : exchange().images++;
  child->parent = own.task;
  if (!own.sampler) return child;
  child->progress.random = own.sampler->draw_seed();
  if (request.stack_top == 0) child->calls = own.sampler->calls();
  return child;
}

void Profiler::thread_started(Thread& thread) {
  Profiled& state = state_of(thread);
  open_lane(thread);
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
  open_lane(thread);
  if (!is_first) {
    with_luggage(thread, exchange().ring_size, [&](const Luggage& luggage) {
      state.image = luggage.image;
      state.parent = luggage.parent;
      state.progress = luggage.progress;
      state.send(samples::ImageEnded{}, state.task);
    });
  }
  state.image = exchange().images++;
  state.send_name(thread.cpu.slot().name, true);
  start_sampling(thread);
}

void Profiler::image_ending(Thread& thread) {
  Profiled& state = state_of(thread);
  settle(thread, true);
  with_luggage(thread, exchange().ring_size, [&](Luggage& luggage) {
    luggage = {state.image, state.parent, state.sampler ? state.sampler->progress() : Progress{}};
  });
}

void Profiler::image_loaded(Thread& thread) {
  Profiled& state = state_of(thread);
  for (samples::Mapped& mapped : code_.name_vdso(thread.machine.image.vdso))
    state.send(std::move(mapped), state.task);
}

void Profiler::thread_ending(Thread& thread, bool whole_process) {
  // It can die before its image is loaded.
  if (index_ >= thread.tool_data.size() || !thread.tool_data[index_]) return;
  Profiled& state = state_of(thread);
  settle(thread, whole_process);
  state.send(samples::Ended{state.parent}, state.task);
  if (whole_process) state.send(samples::ImageEnded{}, state.task);
}

void Profiler::settle(Thread& thread, bool whole_process) {
  if (auto& sampler = state_of(thread).sampler) return sampler->catch_up();
  const counts::Slot& own = thread.cpu.slot();
  send_counts(thread, kEverywhere,
              [&](const counts::Slot& slot) { return whole_process ? slot.pid == own.pid : &slot == &own; });
}

void Profiler::send_counts(Thread& thread, GuestRange range, const x86::SlotFilter& whose) {
  Profiled& state = state_of(thread);
  for (const x86::ExecutedByThread& executed : thread.machine.space.cache().take_executed(range, whose)) {
    const perf::TaskId task = id_of(executed.pid, executed.tid);
    state.send(samples::Named{executed.name.data()}, task);
    for (std::span rest(executed.instructions); !rest.empty();) {
      const size_t size = std::min(rest.size(), kMostAddressesInMessage);
      state.send(counts_of(rest.first(size), exchange().settings, thread.machine.image.vdso), task);
      rest = rest.subspan(size);
    }
  }
}

void Profiler::mapping_changed(Thread& thread, const guest::MappingChange& change) {
  Profiled& state = state_of(thread);
  if (code_.would_replace_code(change)) {
    if (state.sampler) {
      state.sampler->catch_up();
    } else {
      send_counts(thread, change.range, [](const counts::Slot& /*any*/) { return true; });
    }
  }
  for (samples::Mapped& mapped : code_.apply(change)) {
    const bool is_file = mapped.version.size != 0;
    state.send(std::move(mapped), state.task);
    // The front end opens it now, since a build may soon remove it.
    if (is_file && state.lane) state.lane->ring();
  }
}

void Profiler::signal_due(Thread& thread, siginfo_t& /*info*/) {
  auto& sampler = state_of(thread).sampler;
  if (sampler && exchange().settings.call_graph == samples::CallGraph::Calls)
    sampler->calls().interrupt(thread.cpu.registers);
}

void Profiler::stopped(Thread& thread, const x86::Stop& stop) {
  if (auto& sampler = state_of(thread).sampler) sampler->stopped(stop);
}

InsnCount Profiler::deadline(Thread& thread) {
  auto& sampler = state_of(thread).sampler;
  return sampler ? sampler->deadline() : InsnCount::never();
}

}  // namespace skidless::profile
