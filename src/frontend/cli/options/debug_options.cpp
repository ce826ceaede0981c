#include "frontend/cli/options/debug_options.h"

#include <fmt/format.h>

#include <charconv>

#include "base/text.h"
#include "frontend/launch/descriptors.h"

namespace skidless::cli {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kEnoughDescriptors = 4096;

class ReplayProgress final : public debug::ReplayObserver {
 public:
  explicit ReplayProgress(const volatile std::sig_atomic_t& interrupt) : interrupt_(interrupt) {}

  bool lets_go_on(trace::Position position, double fraction) override {
    if (const auto now = std::chrono::steady_clock::now(); now - last_ >= 1s) {
      last_ = now;
      std::fputs((debug::progress_text(position, fraction) + "\n").c_str(), stderr);
    }
    return interrupt_ == 0;
  }
  void print(std::string_view /*bytes*/) override {}

 private:
  const volatile std::sig_atomic_t& interrupt_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

void remark(const std::string& text) { std::fputs(fmt::format("skidless: {}\n", text).c_str(), stderr); }

void remark_some(const std::vector<std::string>& lines) {
  constexpr size_t kMost = 4;
  for (const std::string& line : std::span(lines).first(std::min(lines.size(), kMost))) remark(line);
  if (lines.size() > kMost) remark(fmt::format("and so for {} more", lines.size() - kMost));
}

std::string described(const debug::ProcessHistory& history) {
  constexpr size_t kLongest = 100;
  const std::string command = fmt::to_string(fmt::join(history.command, " "));
  return fmt::format("process {} ({}{})", history.pid,
                     printable(command.empty() ? history.program : command.substr(0, kLongest)),
                     command.size() > kLongest ? "..." : "");
}

Result<uint64_t> parse_budget(std::string_view option, std::string_view text) {
  uint32_t number = 0;
  const auto [digits_end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view suffix(digits_end, text.end());
  if (error == std::errc{} && (suffix == "M" || suffix == "m" || text == "0")) return number * kMiB;
  if (error == std::errc{} && (suffix == "G" || suffix == "g")) return number * kGiB;
  return Error{.what = fmt::format("cannot use {} '{}'", option, printable(text)),
               .cause = "a size is a whole number, with M or G after it",
               .remedy = "give a size such as 512M or 8G"};
}

}  // namespace

DebugOptions::~DebugOptions() {
  timeline_.reset();
  debug::ReplayProcess::wait_for_the_ended();
}

std::vector<Option> DebugOptions::options() {
  return {{"DIR", "", "The trace (default: the newest)", &path_},
          {"-p,--pid", "PID",
           "The recorded process, by id or name (default: the first that crashed, or else the first)", &pid_},
          {"--at", "start|end|POSITION", "Where to begin (default: start)", &place_},
          {"--checkpoint-memory", "SIZE",
           fmt::format("The most that checkpoints may take (default: {}G)",
                       debug::Checkpoints::kDefaultBudget / kGiB),
           &budget_},
          {"--snapshot-space", "SIZE",
           fmt::format("The most that snapshots for later sessions may add to the trace (default: {}G)",
                       debug::KeptSnapshots::kDefaultBudget / kGiB),
           &disk_budget_}};
}

Result<debug::ProcessHistory> DebugOptions::choose_process(const debug::Place& place) const {
  const auto* position = std::get_if<trace::Position>(&place);
  return debug::choose(recording_.histories, pid_,
                       position != nullptr ? std::optional(*position) : std::nullopt);
}

void DebugOptions::remark_on(const debug::ProcessHistory& chosen) const {
  const std::vector<debug::ProcessHistory>& all = recording_.histories;
  if (remarks == Remarks::None) return;
  if (all.size() > 1 && pid_ != std::to_string(chosen.pid)) {
    remark(fmt::format("debugging {}, {}; -p chooses another of the {}", described(chosen),
                       chosen.has_crashed() ? "which crashed" : "which did not crash", all.size()));
    std::vector<std::string> crashed;
    for (const debug::ProcessHistory& other : all) {
      if (other.has_crashed() && other.pid != chosen.pid)
        crashed.push_back(described(other) + " crashed too");
    }
    remark_some(crashed);
  }
  if (remarks == Remarks::OfChoice) return;
  std::vector<std::string> changed;
  for (const auto& [path, hash] : chosen.files) {
    if (debug::is_unchanged(path, hash)) continue;
    changed.push_back(fmt::format("{} is not the recorded file any more; {}", printable(path),
                                  remarks == Remarks::ForOwnGdb
                                      ? "gdb reads the trace's copy"
                                      : "lldb needs the copy from `skidless trace extract`"));
  }
  remark_some(changed);
}

bool DebugOptions::has_recorded_linker() const {
  return std::ranges::all_of(timeline_->history().files, [](const auto& file) {
    return !base_name(file.first).starts_with("ld-") || debug::is_unchanged(file.first, file.second);
  });
}

Result<> DebugOptions::begin(const volatile std::sig_atomic_t& interrupt) {
  auto place = debug::parse_place(place_.value_or("start"));
  if (!place) return place.error();
  const auto budget =
      budget_ ? parse_budget("--checkpoint-memory", *budget_) : debug::Checkpoints::kDefaultBudget;
  if (!budget) return budget.error();
  const auto disk_budget =
      disk_budget_ ? parse_budget("--snapshot-space", *disk_budget_) : debug::KeptSnapshots::kDefaultBudget;
  if (!disk_budget) return disk_budget.error();
  auto replay = launch::Replay::open(path_);
  if (!replay) return replay.error();
  replay_ = std::make_unique<launch::Replay>(std::move(*replay));
  auto histories = debug::survey(replay_->directory());
  if (!histories) return histories.error();
  recording_ = {replay_->directory().data(), std::move(*histories),
                [this](int socket) { return replay_->start_inspected(socket); }};
  auto history = choose_process(*place);
  if (!history) return history.error();
  remark_on(*history);
  if (starts_in_last_program && !place_) place = debug::Place(history->spans.back().first);

  // Each checkpoint takes one.
  launch::allow_more_descriptors(kEnoughDescriptors);
  signal(SIGCHLD, SIG_DFL);
  // Until a recording has ended, its window can move, and with that its positions.
  const trace::Directory& directory = replay_->directory();
  const bool is_final = directory.summary() && (directory.window().is_from_start() || history->end);
  auto kept = is_final ? debug::KeptSnapshots(directory.path(), *disk_budget) : debug::KeptSnapshots();
  timeline_ =
      std::make_unique<debug::Timeline>(std::move(*history), recording_.launcher, *budget, std::move(kept));
  ReplayProgress progress(interrupt);
  const auto arrival = timeline_->go_to(*place, progress);
  if (!arrival) return arrival.error();
  arrival_ = *arrival;
  if (timeline_->has_begun()) return {};
  return Error{.what = "interrupted before the process had started", .exit_status = 128 + SIGINT};
}

void DebugOptions::serve(debug::Connection connection, debug::OwnGdb own_gdb) {
  signal(SIGPIPE, SIG_IGN);
  debug::Session(*timeline_, arrival_, recording_, std::move(connection), own_gdb).serve();
  timeline_.reset();
}

}  // namespace skidless::cli
