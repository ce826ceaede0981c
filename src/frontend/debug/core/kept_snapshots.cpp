#include "frontend/debug/core/kept_snapshots.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "common/trace/layout.h"

namespace skidless::debug {
namespace {

namespace fs = std::filesystem;

constexpr int kPlaceVersion = 1;
constexpr std::string_view kPlaceSuffix = ".place";
constexpr Seconds kLeastSpacing{0.5};
// Of memory, for each second of replay. Writing that takes about a tenth of a second.
constexpr double kBytesPerSecond = 32 * kMiB;
// They lie much further apart than this many ticks, so that gives each a number of its own.
constexpr int kEpochShift = 20;

std::string name_of(const KeptSnapshots::Snapshot& snapshot) {
  return trace::StreamFile{snapshot.resume.position.stream, snapshot.resume.epoch,
                           trace::StreamFile::Kind::Snapshot}
      .name();
}

std::optional<KeptSnapshots::Snapshot> read_place(const fs::path& path) {
  std::ifstream file(path);
  int version = 0;
  std::string span;
  std::string position;
  double clock = 0;
  replay_rpc::Resume resume;
  size_t threads = 0;
  file >> version >> span >> position >> resume.epoch >> resume.time >> clock >> threads;
  for (replay_rpc::Ahead ahead; resume.ahead.size() < threads && file >> ahead.tid >> ahead.instructions;)
    resume.ahead.push_back(ahead);
  const auto first = trace::Position::parse(span);
  const auto parsed = trace::Position::parse(position);
  if (!file || file.get() != '\n' || version != kPlaceVersion || !first || !parsed) return std::nullopt;
  resume.position = *parsed;
  return KeptSnapshots::Snapshot{*first, std::move(resume), Seconds(clock)};
}

Fd open_directory(const std::string& path) {
  return Fd(sys::call(SYS_open, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW));
}

}  // namespace

KeptSnapshots::KeptSnapshots(const std::string& trace, uint64_t budget)
    : path_(fs::path(trace) / trace::kKeptDirectory), budget_(budget) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, ignored)) {
    if (entry.path().extension() != kPlaceSuffix || !entry.is_regular_file(ignored)) continue;
    if (const auto snapshot = read_place(entry.path())) all_.emplace(snapshot->resume.position, *snapshot);
  }
}

uint64_t KeptSnapshots::bytes_used() const {
  uint64_t bytes = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, error)) {
    if (const uint64_t size = entry.file_size(error); !error) bytes += size;
  }
  return bytes;
}

void KeptSnapshots::consider(ReplayProcess& process, const ImageSpan& span, const replay_rpc::Moment& moment,
                             replay_rpc::LogicalTime time, Seconds clock) {
  if (budget_ == 0 || moment.tid == 0 || time == 0) return;
  const Snapshot* last = last_before(span, time, moment.position);
  if (writing_ && writing_->second.span == span.first && writing_->second.resume.time <= time &&
      (last == nullptr || last->resume.time < writing_->second.resume.time))
    last = &writing_->second;
  const Seconds way = clock - (last != nullptr ? last->clock : Seconds());
  const auto next = all_.upper_bound(moment.position);
  if (way < kLeastSpacing || (next != all_.end() && next->second.span == span.first &&
                              next->second.clock - clock < kLeastSpacing / 2))
    return;
  finish_writing();
  // The budget must last to the span's end, if they all shrink as the last has.
  const uint64_t size = process.anonymous_memory();
  const double share_of_span =
      way / clock * static_cast<double>(time) / static_cast<double>(span.duration + 1);
  if (static_cast<double>(size) >
      std::min(way.count() * kBytesPerSecond, share_of_span * static_cast<double>(budget_) * shrinkage_))
    return;
  memory_of_last_ = size;
  mkdir(path_.c_str(), trace::kPrivateDirectory);
  const Fd directory = open_directory(path_);
  auto copy = directory && bytes_used() + size <= budget_ ? process.copy() : Error{};
  if (!copy) return void(budget_ = 0);
  const Snapshot snapshot{
      span.first, {moment.position, static_cast<uint32_t>(time >> kEpochShift) + 1, time}, clock};
  copy->send(replay_rpc::SaveSnapshot{snapshot.resume.epoch}, directory.get());
  writing_ = std::make_unique<std::pair<ReplayProcess, Snapshot>>(std::move(*copy), snapshot);
}

void KeptSnapshots::finish_writing() {
  if (!writing_) return;
  auto [process, snapshot] = std::move(*std::exchange(writing_, nullptr));
  const auto ahead = process.receive<std::vector<replay_rpc::Ahead>>();
  // The disk is full, or another session is at work here.
  if (!ahead) return void(budget_ = 0);
  if (bytes_used() > budget_) {
    budget_ = 0;
    return remove(snapshot);
  }
  std::error_code error;
  if (const uint64_t written = fs::file_size(fs::path(path_) / name_of(snapshot), error); !error)
    shrinkage_ = static_cast<double>(memory_of_last_ + 1) / static_cast<double>(written + 1);
  replay_rpc::Resume& resume = snapshot.resume;
  resume.ahead = *ahead;
  std::string line =
      fmt::format("{} {} {} {} {} {} {}", kPlaceVersion, snapshot.span.text(), resume.position.text(),
                  resume.epoch, resume.time, snapshot.clock.count(), resume.ahead.size());
  for (const auto& [tid, instructions] : resume.ahead) line += fmt::format(" {} {}", tid, instructions);
  line += '\n';
  const Fd file(trace::create_data_file(open_directory(path_).get(), name_of(snapshot).append(kPlaceSuffix)));
  if (trace::write_fully(file.get(), std::as_bytes(std::span(line)), 0) == 0)
    all_.emplace(resume.position, snapshot);
}

const KeptSnapshots::Snapshot* KeptSnapshots::last_before(const ImageSpan& span, replay_rpc::LogicalTime time,
                                                          trace::Position position) const {
  for (auto next = all_.upper_bound(position); next != all_.begin();) {
    const Snapshot& snapshot = (--next)->second;
    if (snapshot.span == span.first && snapshot.resume.time <= time) return &snapshot;
  }
  return nullptr;
}

Result<replay_rpc::Moment> KeptSnapshots::load(const Snapshot& snapshot, replay_rpc::LogicalTime origin,
                                               ReplayProcess& process) {
  replay_rpc::Resume resume = snapshot.resume;
  resume.time += origin;
  process.send(resume, open_directory(path_).get());
  auto moment = process.receive<replay_rpc::Moment>();
  if (!moment) remove(snapshot);
  return moment;
}

void KeptSnapshots::remove(const Snapshot& snapshot) {
  const Fd directory = open_directory(path_);
  for (const std::string_view suffix : {kPlaceSuffix, {}})
    unlinkat(directory.get(), name_of(snapshot).append(suffix).c_str(), 0);
  all_.erase(trace::Position(snapshot.resume.position));
}

}  // namespace skidless::debug
