#include "frontend/debug/core/survey.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "common/trace/command_line.h"
#include "common/trace/stream_reader.h"

namespace skidless::debug {
namespace {

using trace::StreamId;

class Survey {
 public:
  Result<> read(int directory, StreamId stream);
  std::vector<ProcessHistory> take_lives() { return std::move(histories_); }

 private:
  struct Program {
    std::string path;
    std::vector<std::string> command;
    std::map<std::string, trace::FileHash> files;
  };
  struct Fork {
    std::vector<StreamId> ancestors;
    Program program;
  };

  void see(const trace::Event& event);
  void see(const trace::Start& start);
  void see(const trace::Clone& clone);
  void see(const trace::Exec& exec);
  void see(const trace::Map& map);
  void see(const trace::Image& image);
  void see(const trace::End& end);
  void see(const trace::Gone& gone);
  void see(const auto& /*other*/) {}
  void end_leg(size_t history, uint64_t event);
  trace::Position here() const { return {streams_.back(), events_ - 1}; }

  struct Exec {
    size_t history;
    uint64_t event;
  };

  std::vector<ProcessHistory> histories_;
  // Both are by the new stream, which has a higher number than the one that names it.
  std::map<StreamId, Fork> forks_;
  std::map<StreamId, Exec> execs_;

  // Of the stream that is being read:
  std::vector<StreamId> streams_;
  Program program_;
  trace::CommandLineFinder command_line_;
  std::map<uint32_t, size_t> history_of_thread_;
  uint64_t events_ = 0;
  uint64_t sequence_ = 0;
  uint32_t tid_ = 0;
  std::optional<size_t> current_;
};

void Survey::end_leg(size_t history, uint64_t event) {
  ImageSpan& span = histories_[history].spans.back();
  span.last.event = std::max(span.first.event + 1, event) - 1;
}

void Survey::see(const trace::Event& event) {
  events_++;
  sequence_ = event.sequence;
  tid_ = event.tid;
  const auto found = history_of_thread_.find(event.tid);
  current_.reset();
  if (found == history_of_thread_.end()) return;
  current_ = found->second;
  histories_[found->second].spans.back().duration += event.instructions + replay_rpc::kEventDuration;
}

void Survey::see(const trace::Start& start) {
  events_++;
  tid_ = start.tid;
  const auto is_sibling = [&](const auto& thread) { return histories_[thread.second].pid == start.pid; };
  if (const auto sibling = std::ranges::find_if(history_of_thread_, is_sibling);
      sibling != history_of_thread_.end()) {
    current_ = history_of_thread_[start.tid] = sibling->second;
    histories_[sibling->second].threads++;
    return;
  }
  size_t history = histories_.size();
  if (const auto exec = execs_.extract(streams_.back())) {
    history = exec.mapped().history;
    end_leg(history, exec.mapped().event);
  } else {
    histories_.push_back({start.pid, program_.path, {}, program_.command, program_.files});
  }
  histories_[history].spans.push_back({streams_, here(), {streams_.back(), UINT64_MAX, UINT64_MAX}});
  current_ = history_of_thread_[start.tid] = history;
}

void Survey::see(const trace::Clone& clone) {
  if ((clone.flags & CLONE_VM) == 0) forks_[clone.child] = {streams_, program_};
}

void Survey::see(const trace::Exec& exec) {
  if (current_) execs_[exec.stream] = {*current_, here().event};
}

void Survey::see(const trace::Map& map) {
  if (map.backing != trace::Backing::File || (map.protection & PROT_EXEC) == 0 || map.path.empty()) return;
  program_.files[std::string(map.path)] = map.file;
  if (current_) histories_[*current_].files[std::string(map.path)] = map.file;
}

void Survey::see(const trace::Image& image) {
  program_.path = image.path;
  program_.command = command_line_.arguments_of(image);
  if (!current_) return;
  ProcessHistory& history = histories_[*current_];
  history.program = program_.path;
  history.command = program_.command;
  history.threads = 1;
  history.spans.back().first = here();
  history.spans.back().is_inherited = false;
}

void Survey::see(const trace::End& end) {
  if (!current_) return;
  const size_t history = *current_;
  const auto is_its = [&](const auto& thread) { return thread.second == history; };
  if (!end.whole_process && std::ranges::count_if(history_of_thread_, is_its) > 1) {
    history_of_thread_.erase(tid_);
    return;
  }
  std::erase_if(history_of_thread_, is_its);
  end_leg(history, here().event);
  histories_[history].end = end;
  histories_[history].ended_at = sequence_;
}

void Survey::see(const trace::Gone& gone) {
  if (current_ && histories_[*current_].pid == gone.pid) return;
  std::erase_if(history_of_thread_, [&](const auto& thread) {
    const bool is_gone = histories_[thread.second].pid == gone.pid;
    if (is_gone) end_leg(thread.second, here().event);
    return is_gone;
  });
}

Result<> Survey::read(int directory, StreamId stream) {
  auto opened = trace::StreamReader::open(directory, stream);
  if (!opened) return opened.error();
  std::optional<trace::StreamReader>& reader = *opened;
  if (!reader) return {};
  Fork fork = std::move(forks_[stream]);
  streams_ = std::move(fork.ancestors);
  streams_.push_back(stream);
  program_ = std::move(fork.program);
  history_of_thread_.clear();
  events_ = 0;
  current_.reset();
  while (true) {
    const auto record = reader->next();
    if (!record) return record.error();
    if (*record == nullptr) return {};
    command_line_.see(**record);
    std::visit([this](const auto& each) { see(each); }, **record);
  }
}

Error no_such_process(const std::vector<ProcessHistory>& histories, const std::string& name) {
  constexpr size_t kMaxNamed = 20;
  std::string known;
  for (const ProcessHistory& history : std::span(histories).first(std::min(histories.size(), kMaxNamed)))
    known += fmt::format("{}{} ({})", known.empty() ? "" : ", ", history.pid, printable(history.program));
  return {.what = fmt::format("cannot debug process '{}'", printable(name)),
          .cause = "the trace has no such process",
          .remedy = fmt::format("give one of {}{}", known, histories.size() > kMaxNamed ? ", ..." : "")};
}

bool goes_by(const ProcessHistory& history, const std::string& name) {
  const auto is_it = [&](const std::string& path) { return path == name || path.ends_with("/" + name); };
  return name == std::to_string(history.pid) || is_it(history.program) ||
         std::ranges::any_of(std::span(history.command).first(std::min<size_t>(history.command.size(), 1)),
                             is_it);
}

}  // namespace

bool ProcessHistory::has_crashed() const {
  constexpr std::array<uint32_t, 7> kCrashes{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
  return end && std::ranges::count(kCrashes, end->signal) != 0;
}

Result<std::vector<ProcessHistory>> survey(const trace::Directory& directory) {
  Survey survey;
  for (const StreamId stream : directory.contents().streams) {
    if (const auto read = survey.read(directory.data(), stream); !read) return read.error();
  }
  return survey.take_lives();
}

Result<ProcessHistory> choose(const std::vector<ProcessHistory>& histories,
                              const std::optional<std::string>& name,
                              std::optional<trace::Position> position) {
  if (histories.empty()) {
    return Error{
        .what = "cannot debug this trace", .cause = "no program started in it", .remedy = "record again"};
  }
  const auto has_name = [&](const ProcessHistory& history) { return !name || goes_by(history, *name); };
  const auto has_position = [&](const ImageSpan& span) { return position && span.contains(*position); };
  if (name && std::ranges::none_of(histories, has_name)) return no_such_process(histories, *name);
  const ProcessHistory* found = nullptr;
  const auto crash_order = [](const ProcessHistory& each) {
    return each.has_crashed() ? each.ended_at : UINT64_MAX;
  };
  for (const ProcessHistory& each : histories) {
    if (!has_name(each) || (position && std::ranges::none_of(each.spans, has_position))) continue;
    if (found == nullptr || (!position && crash_order(each) < crash_order(*found))) found = &each;
  }
  if (found == nullptr) {
    return Error{.what = fmt::format("cannot go to {}", position.value_or(trace::Position{}).text()),
                 .cause = name ? "the process never stands there" : "no process stands there",
                 .remedy = "give a position that `monitor when` has printed"};
  }
  ProcessHistory history = *found;
  if (history.spans.size() > 1 && history.spans[0].is_inherited && !has_position(history.spans[0]))
    history.spans.erase(history.spans.begin());
  return history;
}

}  // namespace skidless::debug
