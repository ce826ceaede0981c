#include "runtime/tools/replay/cut.h"

#include <fmt/core.h>

#include "base/text.h"
#include "common/trace/stream_file_writer.h"
#include "runtime/tools/snapshot/snapshot.h"

namespace skidless::replay {
namespace {

using trace::StreamFile;

Result<> run_up_to(trace::Position position, Player& player) {
  while (player.position() < position) {
    const auto ran = player.advance_short_of_event(position.instructions - player.position().instructions);
    if (!ran) return ran.error();
  }
  return {};
}

Result<> write_remainder(const trace::Cut& cut, Player& player) {
  // A thread's next event counts these instructions, which now lie before its start.
  std::map<uint32_t, uint64_t> ahead = instructions_ahead(player);
  trace::StreamFileWriter file(cut.directory, {player.position().stream, trace::Cut::kEpoch});
  const Result<> read = player.skip_to_end([&](trace::Record record) {
    if (const auto* start = std::get_if<trace::Start>(&record)) ahead.erase(start->tid);
    if (auto* event = std::get_if<trace::Event>(&record);
        event != nullptr && event->cause != trace::Cause::Resume)
      event->instructions -= std::min(event->instructions, std::exchange(ahead[event->tid], 0));
    file.append(record);
  });
  return read ? file.finish() : read;
}

}  // namespace

std::map<uint32_t, uint64_t> instructions_ahead(const Player& player) {
  std::map<uint32_t, uint64_t> ahead;
  for (const auto& [tid, task] : player.task_set().tasks()) {
    if (!task.open_call) ahead[tid] = task.thread->cpu.retired() - task.at_last_event;
  }
  return ahead;
}

Result<> write_snapshot(int directory, trace::Epoch epoch, guest::Machine& machine, const Player& player,
                        const snapshot::MemoryMap& map) {
  snapshot::Source source{.map = map, .sequence = player.sequence()};
  for (const auto& [tid, task] : player.task_set().tasks()) {
    const guest::Thread& thread = *task.thread;
    snapshot::ThreadState state{&thread, text_of(thread.cpu.slot().name), thread.cpu.registers,
                                task.open_call};
    if (state.call) state.registers.pc = state.call->pc;
    const auto is_sibling = [&](const snapshot::ThreadState& other) {
      return other.thread->process == thread.process;
    };
    if (std::ranges::none_of(source.threads, is_sibling))
      state.unborn = player.task_set().unborn_of(*thread.process);
    source.threads.push_back(std::move(state));
  }
  trace::StreamFileWriter file(directory, {player.position().stream, epoch, StreamFile::Kind::Snapshot});
  snapshot::write(machine, std::move(source), [&](const trace::Record& record) { file.append(record); });
  return file.finish();
}

bool has_reached(const trace::Cut& cut, const Player& player) {
  const auto upcoming = player.has_position() ? player.upcoming() : std::nullopt;
  if (!upcoming || player.task_set().tasks().empty()) return false;
  const trace::Position position = player.position();
  return position.stream == cut.position.stream ? position.event == cut.position.event
                                                : upcoming->event.sequence > cut.sequence;
}

Result<> write_cut(const trace::Cut& cut, guest::Machine& machine, Player& player,
                   const snapshot::MemoryMap& map) {
  if (player.position().stream == cut.position.stream) {
    if (const uint64_t most = player.upcoming().value_or(Player::Upcoming{}).instructions;
        cut.position.instructions > most) {
      return Error{.what = fmt::format("cannot cut at {}", cut.position.text()),
                   .cause = fmt::format("only {} instructions come before the next event", most),
                   .remedy = "give a position that `skidless trace events` or `monitor when` has printed"};
    }
    if (auto ran = run_up_to(cut.position, player); !ran) return ran;
  }
  const Result<> written = write_snapshot(cut.directory, trace::Cut::kEpoch, machine, player, map);
  return written ? write_remainder(cut, player) : written;
}

}  // namespace skidless::replay
