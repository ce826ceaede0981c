// The replay writes the streams that are alive at the cut. Those that begin later, and the mapped files, are
// copied here.
#include "frontend/launch/cutting.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <set>

#include "common/trace/file_store.h"
#include "common/trace/stream_file_writer.h"
#include "common/trace/stream_reader.h"

namespace skidless::launch {
namespace {

using trace::Record;
using trace::StreamId;

// Until `take` returns false. A stream that was never begun has no records.
Result<> for_each_record(int directory, StreamId id, const std::function<bool(const Record&)>& take) {
  auto opened = trace::StreamReader::open(directory, id);
  if (!opened) return opened.error();
  for (std::optional<trace::StreamReader>& reader = *opened; reader;) {
    const auto record = reader->next();
    if (!record) return record.error();
    if (*record == nullptr || !take(**record)) break;
  }
  return {};
}

Result<uint64_t> sequence_at(int directory, trace::Position position) {
  uint64_t events = 0;
  uint64_t sequence = 0;
  const auto read = for_each_record(directory, position.stream, [&](const Record& record) {
    if (!trace::begins_event(record)) return true;
    if (events++ > position.event) return false;
    const auto* event = std::get_if<trace::Event>(&record);
    sequence = event != nullptr ? event->sequence : std::get<trace::Start>(record).sequence;
    return true;
  });
  if (!read) return read.error();
  if (events != 0 && events - 1 > position.event) return sequence;
  return Error{
      .what = fmt::format("cannot cut at {}", position.text()),
      .cause = events == 0 ? fmt::format("there is no stream {}", position.stream)
                           : fmt::format("stream {} ends with event {}", position.stream, events - 1),
      .remedy = "give a position from `skidless trace events` that comes before the end of its stream"};
}

Result<uint32_t> first_pid_of(const trace::Directory& directory) {
  uint32_t pid = directory.window().first_pid;
  const auto read = for_each_record(directory.data(), 0, [&](const Record& record) {
    if (const auto* start = std::get_if<trace::Start>(&record); start != nullptr && pid == 0)
      pid = start->pid;
    return false;
  });
  return read ? Result<uint32_t>(pid) : read.error();
}

class Completer {
 public:
  Completer(int from, int to) : from_(from), to_(to) {}

  Result<> complete();

 private:
  void note_needs(const Record& record);
  Result<> copy_stream(StreamId id);

  int from_;
  int to_;
  std::set<StreamId> streams_;
  std::set<trace::FileHash> files_;
};

void Completer::note_needs(const Record& record) {
  if (const auto* map = std::get_if<trace::Map>(&record);
      map != nullptr && map->backing == trace::Backing::File)
    files_.insert(map->file);
  if (const auto* clone = std::get_if<trace::Clone>(&record);
      clone != nullptr && (clone->flags & CLONE_VM) == 0)
    streams_.insert(clone->child);
  if (const auto* exec = std::get_if<trace::Exec>(&record)) streams_.insert(exec->stream);
}

Result<> Completer::copy_stream(StreamId id) {
  std::optional<trace::StreamFileWriter> file;
  const auto read = for_each_record(from_, id, [&](const Record& record) {
    if (!file) file.emplace(to_, trace::StreamFile{id, trace::Cut::kEpoch});
    file->append(record);
    note_needs(record);
    return true;
  });
  return read && file ? file->finish() : read;
}

Result<> Completer::complete() {
  const auto roots = trace::root_streams(to_);
  if (!roots) return roots.error();
  for (const StreamId id : *roots) {
    auto read = for_each_record(to_, id, [&](const Record& record) {
      note_needs(record);
      return true;
    });
    if (!read) return read;
  }
  // A child has a higher number than its parent, so this comes to those that it adds.
  for (const StreamId id : streams_) {
    if (auto copied = copy_stream(id); !copied) return copied;
  }
  for (const trace::FileHash& hash : files_) {
    if (auto copied = trace::copy_stored_file(from_, to_, hash); !copied) return copied;
  }
  return {};
}

// Returns false if the replay has failed.
Result<bool> cut_into(trace::Directory& directory, Replay& replay, trace::Cut cut) {
  const trace::Directory& source = replay.directory();
  const auto first_pid = first_pid_of(source);
  if (!first_pid) return first_pid.error();
  if (const long error =
          trace::write_window(directory.data(), {trace::Cut::kEpoch, trace::Cut::kEpoch, *first_pid});
      error < 0)
    return trace::cannot_write(trace::kWindowName, error);
  const auto shm = run_shm::RunShm::create(replay.complete({}));
  if (!shm) return shm.error();
  // All processes of the replay inherit this one.
  const Fd inherited(sys::call(SYS_fcntl, directory.data(), F_DUPFD, STDERR_FILENO + 1));
  cut.directory = inherited.get();
  replay.stop_at(cut);
  const auto outcome = replay.run(shm->get(), true);
  if (!outcome) return outcome.error();
  if (outcome->failure) return false;
  Result<> done = Completer(source.data(), directory.data()).complete();
  if (const std::optional<trace::Summary>& summary = source.summary(); done && summary)
    done = directory.finish(*summary);
  return done ? Result<bool>(true) : done.error();
}

}  // namespace

Result<std::optional<std::string>> cut_trace(Replay& replay, trace::Position position,
                                             const std::optional<std::string>& path) {
  const trace::Manifest& manifest = replay.directory().manifest();
  const auto sequence = sequence_at(replay.directory().data(), position);
  if (!sequence) return sequence.error();
  auto directory =
      trace::Directory::create(path, manifest.command.empty() ? "cut" : manifest.command.front(), manifest);
  if (!directory) return directory.error();
  const auto is_whole = cut_into(*directory, replay, {.position = position, .sequence = *sequence});
  if (is_whole && *is_whole) return std::optional(directory->path());
  directory->remove();
  if (!is_whole) return is_whole.error();
  return std::optional<std::string>();
}

}  // namespace skidless::launch
