#include "frontend/cli/options/debug_options.h"

#include <fmt/core.h>

#include <charconv>

#include "base/number.h"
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

Result<uint64_t> parse_budget(std::string_view text) {
  uint32_t number = 0;
  const auto [digits_end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view suffix(digits_end, text.end());
  if (error == std::errc{} && (suffix == "M" || suffix == "m" || text == "0")) return number * kMiB;
  if (error == std::errc{} && (suffix == "G" || suffix == "g")) return number * kGiB;
  return Error{.what = fmt::format("cannot use --checkpoint-memory '{}'", printable(text)),
               .cause = "a size is a whole number, with M or G after it",
               .remedy = "give a size such as 512M or 8G"};
}

}  // namespace

DebugOptions::~DebugOptions() {
  timeline_.reset();
  debug::ReplayProcess::wait_for_the_ended();
}

std::vector<Option> DebugOptions::options() {
  return {
      {"DIR", "", "The trace (default: the newest)", &path_},
      {"-p,--pid", "PID", "The recorded process (default: the first that crashed, or else the first)", &pid_},
      {"--at", "start|end|POSITION", "Where to begin (default: start)", &place_},
      {"--checkpoint-memory", "SIZE",
       fmt::format("The most that checkpoints may take (default: {}G)",
                   debug::Checkpoints::kDefaultBudget / kGiB),
       &budget_}};
}

Result<debug::ProcessHistory> DebugOptions::choose_process(const trace::Directory& directory,
                                                           const debug::Place& place) const {
  const auto pid = pid_ ? parse_number<uint32_t>(*pid_) : std::nullopt;
  if (pid_ && !pid) {
    return Error{.what = fmt::format("cannot debug process '{}'", printable(*pid_)),
                 .cause = "that is no process id",
                 .remedy = "give one that `skidless trace info` lists"};
  }
  const auto histories = debug::survey(directory);
  if (!histories) return histories.error();
  const auto* position = std::get_if<trace::Position>(&place);
  auto history =
      debug::choose(*histories, pid, position != nullptr ? std::optional(*position) : std::nullopt);
  if (history && !pid && histories->size() > 1) {
    std::fputs(
        fmt::format("skidless: debugging process {} ({}), {}; -p chooses another of the {}\n", history->pid,
                    printable(history->program),
                    history->has_crashed() ? "which crashed" : "which did not crash", histories->size())
            .c_str(),
        stderr);
  }
  return history;
}

Result<> DebugOptions::begin(const volatile std::sig_atomic_t& interrupt) {
  const auto place = debug::parse_place(place_.value_or("start"));
  if (!place) return place.error();
  const auto budget = budget_ ? parse_budget(*budget_) : debug::Checkpoints::kDefaultBudget;
  if (!budget) return budget.error();
  auto replay = launch::Replay::open(path_);
  if (!replay) return replay.error();
  replay_ = std::make_unique<launch::Replay>(std::move(*replay));
  auto history = choose_process(replay_->directory(), *place);
  if (!history) return history.error();

  // Each checkpoint takes one.
  launch::allow_more_descriptors(kEnoughDescriptors);
  signal(SIGCHLD, SIG_DFL);
  const auto launcher = [this](int socket) { return replay_->start_inspected(socket); };
  timeline_ = std::make_unique<debug::Timeline>(std::move(*history), launcher, *budget);
  ReplayProgress progress(interrupt);
  const auto arrival = timeline_->go_to(*place, progress);
  if (!arrival) return arrival.error();
  arrival_ = *arrival;
  if (timeline_->has_begun()) return {};
  return Error{.what = "interrupted before the process had started", .exit_status = 128 + SIGINT};
}

void DebugOptions::serve(debug::Connection connection, debug::OwnGdb own_gdb) {
  signal(SIGPIPE, SIG_IGN);
  debug::Session(*timeline_, arrival_, replay_->directory().data(), std::move(connection), own_gdb).serve();
  timeline_.reset();
}

}  // namespace skidless::cli
