#include "frontend/listing/entries.h"

#include <fmt/core.h>
#include <linux/sched.h>
#include <sys/mman.h>

#include <memory>
#include <set>

#include "common/trace/event_text.h"

namespace skidless::listing {
namespace {

constexpr size_t kMaxTexts = 6;

struct Source {
  EntryReader reader;
  Entry entry;
};
using Sources = std::multimap<uint64_t, std::unique_ptr<Source>>;

Result<> refill(Sources& sources, std::unique_ptr<Source> source) {
  const auto has_more = source->reader.next(source->entry);
  if (!has_more) return has_more.error();
  const uint64_t sequence = source->entry.event.sequence;
  if (*has_more) sources.emplace(sequence, std::move(source));
  return {};
}

Result<> add_source(Sources& sources, int directory, trace::StreamId id) {
  auto opened = trace::StreamReader::open(directory, id);
  if (!opened) return opened.error();
  std::optional<trace::StreamReader>& reader = *opened;
  return reader ? refill(sources, std::make_unique<Source>(Source{EntryReader(std::move(*reader))}))
                : Result<>();
}

}  // namespace

std::string Entry::name() const {
  return trace::name_of(
      {.cause = is_call() || ends_a_call ? trace::Cause::Syscall : event.cause, .detail = event.detail});
}

std::string_view Entry::kind() const { return is_start ? "start" : trace::cause_name(event.cause); }

Result<> EntryReader::begin(Entry& entry) {
  entry = {.position = {reader_.id(), count_++}, .microseconds = microseconds_};
  if (const auto* start = std::get_if<trace::Start>(next_)) {
    threads_[start->tid] = {start->pid};
    entry.is_start = true;
    entry.event = {.sequence = start->sequence, .tid = start->tid};
    entry.thread_name = start->name;
  } else if (const auto* event = std::get_if<trace::Event>(next_)) {
    entry.event = *event;
  }
  const auto found = threads_.find(entry.event.tid);
  if (found == threads_.end())
    return reader_.nonsense(fmt::format("event {} is of no thread", entry.position.event));
  Thread& thread = found->second;
  entry.pid = thread.pid;
  entry.instructions = thread.instructions += entry.event.instructions;
  if (entry.is_call()) thread.call = entry.event;
  if (entry.event.cause == trace::Cause::Resume) return {};
  instructions_ += entry.event.instructions - (thread.is_one_ahead ? 1 : 0);
  thread.is_one_ahead = entry.event.performs_instruction();
  if (thread.is_one_ahead) instructions_++;
  return {};
}

void EntryReader::finish_call(Entry& entry, const trace::Registers& registers) {
  Thread& thread = threads_[entry.event.tid];
  if (registers.undone && std::exchange(thread.is_one_ahead, false)) instructions_--;
  const std::optional<trace::Event> call = std::exchange(thread.call, std::nullopt);
  if (!call) return;
  entry.ends_a_call = true;
  entry.event.detail = call->detail;
  entry.event.args = call->args;
  const trace::ChangedRegisters& changed = registers.changed;
  entry.result = changed.has(0) ? static_cast<long>(changed.values[0]) : call->detail;
  entry.outcome = Entry::Outcome::Returned;
  if (changed.has(trace::kPcIndex))
    entry.outcome =
        changed.values[trace::kPcIndex] == call->pc.raw ? Entry::Outcome::Restarted : Entry::Outcome::Jumped;
  if (registers.undone) entry.outcome = Entry::Outcome::NotStarted;
}

void EntryReader::absorb(Entry& entry, const trace::Record& effect) {
  if (const auto* text = std::get_if<trace::Text>(&effect); text != nullptr && entry.texts.size() < kMaxTexts)
    entry.texts.emplace_back(text->text);
  if (const auto* registers = std::get_if<trace::Registers>(&effect)) finish_call(entry, *registers);
  if (const auto* map = std::get_if<trace::Map>(&effect);
      map != nullptr && map->backing == trace::Backing::File)
    entry.files.push_back(
        {map->file, std::string(map->path), map->range, map->offset, (map->protection & PROT_EXEC) != 0});
  if (const auto* clone = std::get_if<trace::Clone>(&effect);
      clone != nullptr && (clone->flags & CLONE_VM) == 0)
    entry.forked = clone->child;
  if (const auto* exec = std::get_if<trace::Exec>(&effect)) entry.execed = exec->stream;
  if (const auto* image = std::get_if<trace::Image>(&effect)) {
    entry.program = image->path;
    entry.command = command_line_.arguments_of(*image);
  }
  if (const auto* time = std::get_if<trace::Time>(&effect))
    entry.microseconds = microseconds_ = time->microseconds;
  if (const auto* end = std::get_if<trace::End>(&effect)) entry.end = *end;
  if (const auto* gone = std::get_if<trace::Gone>(&effect)) threads_.erase(gone->pid);
}

Result<bool> EntryReader::next(Entry& entry) {
  const auto read = [&]() -> Result<> {
    const auto record = reader_.next();
    if (!record) return record.error();
    next_ = *record;
    if (next_ != nullptr) command_line_.see(*next_);
    return {};
  };
  Result<> fine = std::exchange(has_begun_, true) ? Result<>() : read();
  if (fine && next_ == nullptr) return false;
  if (fine) fine = begin(entry);
  while (fine && (fine = read()) && next_ != nullptr && !trace::begins_event(*next_)) absorb(entry, *next_);
  if (!fine) return fine.error();
  for (const std::optional<trace::StreamId>& child : {entry.forked, entry.execed}) {
    if (child && *child <= reader_.id()) return reader_.nonsense("it begins an earlier stream");
  }
  if (entry.end) threads_.erase(entry.event.tid);
  return true;
}

Result<> for_each_entry(int directory, const std::function<Result<>(const Entry&)>& take) {
  Sources sources;
  std::set<trace::StreamId> opened;
  const auto open_once = [&](trace::StreamId id) {
    return opened.insert(id).second ? add_source(sources, directory, id) : Result<>();
  };
  const auto roots = trace::root_streams(directory);
  if (!roots) return roots.error();
  Result<> fine;
  for (const trace::StreamId root : *roots) {
    if (fine) fine = open_once(root);
  }
  while (fine && !sources.empty()) {
    std::unique_ptr<Source> source = std::move(sources.extract(sources.begin()).mapped());
    const Entry& entry = source->entry;
    fine = take(entry);
    if (fine && entry.forked) fine = open_once(*entry.forked);
    if (fine && entry.execed) fine = open_once(*entry.execed);
    if (fine) fine = refill(sources, std::move(source));
  }
  return fine;
}

}  // namespace skidless::listing
