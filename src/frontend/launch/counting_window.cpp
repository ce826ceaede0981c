#include "frontend/launch/counting_window.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/text.h"
#include "frontend/launch/signals.h"

namespace skidless::launch {
namespace {

// A running thread's count can be a few instructions ahead, so the next reading may be lower.
counts::Counts growth(const counts::Counts& from, const counts::Counts& to) {
  counts::Counts grown;
  for (const counts::EventInfo& each : counts::all_events())
    grown[each.event] = to[each.event] - std::min(from[each.event], to[each.event]);
  return grown;
}

}  // namespace

CountingWindow::CountingWindow(WindowRequest request, const run_shm::RunShm& shm, int shm_fd,
                               Listeners listeners)
    : request_(std::move(request)),
      shm_(shm),
      shm_fd_(shm_fd),
      listeners_(std::move(listeners)),
      is_paused_(request_.starts_paused) {
  if (listeners_.switched) listeners_.switched(is_paused_);
}

void CountingWindow::start() {
  start_ = seen_at_ = Clock::now();
  if (!request_.resumes_after && !request_.interval && !request_.commands) return;
  stopping_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (!stopping_) internal_error("cannot make an eventfd");
  // libc unblocks two signals of its own in both threads.
  thread_ = std::thread([this] {
    block_all_signals();
    watch();
  });
  block_all_signals();
}

void CountingWindow::stop() {
  if (!thread_.joinable()) return;
  eventfd_write(stopping_.get(), 1);
  thread_.join();
}

void CountingWindow::watch() {
  constexpr auto kNever = Clock::time_point::max();
  auto resume_at = request_.resumes_after ? start_ + *request_.resumes_after : kNever;
  auto interval_end = request_.interval ? start_ + *request_.interval : kNever;
  while (true) {
    const auto wait =
        std::chrono::ceil<std::chrono::milliseconds>(std::min(resume_at, interval_end) - Clock::now());
    std::array<pollfd, 2> polled{{{stopping_.get(), POLLIN}, {request_.commands.get(), POLLIN}}};
    poll(polled.data(), polled.size(), static_cast<int>(std::clamp<int64_t>(wait.count(), 0, INT32_MAX)));
    if (polled[0].revents != 0) return;
    if (polled[1].revents != 0) read_commands();
    if (Clock::now() >= resume_at) {
      resume_at = kNever;
      set_paused(false);
    }
    if (Clock::now() < interval_end) continue;
    catch_up();
    counts::Counts total;
    for (const auto& [index, slot] : slots_) total += slot.counted;
    end_interval(total);
    interval_end += *request_.interval * ((Clock::now() - interval_end) / *request_.interval + 1);
  }
}

void CountingWindow::read_commands() {
  std::array<char, 256> piece{};
  const ssize_t size = read(request_.commands.get(), piece.data(), piece.size());
  if (size == 0 || (size < 0 && errno != EAGAIN)) request_.commands = Fd();
  for (const char letter : std::span(piece).first(static_cast<size_t>(std::max<ssize_t>(size, 0)))) {
    // As for perf, a NUL ends a command too.
    if (letter != '\n' && letter != 0) {
      if (unread_.size() < piece.size()) unread_ += letter;
      continue;
    }
    const std::string command(trimmed(std::exchange(unread_, {})));
    if (command.empty()) continue;
    const bool switches = command == "enable" || command == "disable";
    if (switches) set_paused(command == "disable");
    const std::string_view answer = switches || command == "ping" ? "ack\n" : "unknown command\n";
    // Answers that nobody reads must not stop the watch.
    if (pollfd room{request_.answers.get(), POLLOUT}; poll(&room, 1, 0) == 1)
      sys::call(SYS_write, room.fd, answer.data(), answer.size());
  }
}

void CountingWindow::set_paused(bool is_paused) {
  if (is_paused == is_paused_) return;
  if (listeners_.switched) listeners_.switched(is_paused);
  catch_up();
  is_paused_ = is_paused;
}

void CountingWindow::catch_up() {
  const auto before = std::exchange(seen_at_, Clock::now());
  if (is_paused_) paused_for_ += seen_at_ - before;
  const auto threads = shm_.read_threads(shm_fd_);
  if (!threads) internal_error(threads.error().message());
  for (const run_shm::ThreadCounts& thread : *threads) {
    SlotCounts& slot = slots_[thread.slot];
    if (thread.counts == slot.seen) continue;
    // The thread may have been writing to its slot during that look.
    const auto now = run_shm::RunShm::read_counts(shm_fd_, thread.slot);
    const counts::Counts grown = growth(slot.seen, now.value_or(slot.seen));
    slot.seen += grown;
    if (!is_paused_) slot.counted += grown;
  }
}

void CountingWindow::end_interval(const counts::Counts& total) {
  const report::Interval interval{seen_at_ - start_, growth(in_intervals_, total)};
  in_intervals_ += interval.counts;
  listeners_.interval_ended(interval);
}

void CountingWindow::finish(report::StatReport& report) {
  stop();
  const auto before = std::exchange(seen_at_, Clock::now());
  if (is_paused_) paused_for_ += seen_at_ - before;
  if (paused_for_.count() != 0) {
    report.paused = paused_for_;
    for (report::Task& task : report.threads) {
      SlotCounts& slot = slots_[task.slot];
      if (!is_paused_) slot.counted += growth(slot.seen, task.counts);
      task.counts = slot.counted;
    }
  }
  if (request_.interval) end_interval(report.total());
}

}  // namespace skidless::launch
