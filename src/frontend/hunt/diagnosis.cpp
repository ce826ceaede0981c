#include "frontend/hunt/diagnosis.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/text.h"
#include "frontend/debug/core/inquiries.h"
#include "frontend/launch/fork.h"
#include "frontend/launch/path_search.h"
#include "frontend/launch/replaying.h"
#include "frontend/listing/entries.h"

namespace skidless::hunt {
namespace {

using replay_rpc::Finding;

constexpr size_t kLinesOfOutput = 10;
constexpr size_t kLongestPrinted = 64 * kKiB;
constexpr size_t kMostRacesLookedAt = 1000;
// A thread that has run less than this during a wait was as good as held.
constexpr uint64_t kFewInstructions = 20'000;

class Patience final : public debug::ReplayObserver {
 public:
  explicit Patience(const std::function<bool()>& may_go_on) : may_go_on_(may_go_on) {}

  bool lets_go_on(trace::Position /*position*/, double /*fraction*/) override { return may_go_on_(); }
  void print(std::string_view /*bytes*/) override {}

 private:
  const std::function<bool()>& may_go_on_;
};

bool loses_an_update(const Finding& one, const Finding& other) {
  return one.kind == Finding::Kind::Update && one.is_own && other.kind != Finding::Kind::Read;
}

// The end of what this very program prints, on both streams, when it is run so.
std::string printed_by(std::vector<std::string> arguments, std::chrono::milliseconds patience) {
  const Fd file(memfd_create("skidless-hunt", MFD_CLOEXEC));
  const auto child = launch::fork_process();
  if (!child) return child.error().message();
  if (*child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(file.get(), fd);
    signal(SIGALRM, SIG_DFL);
    alarm(static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(patience).count()));
    std::vector<char*> words{const_cast<char*>("skidless")};
    for (std::string& word : arguments) words.push_back(word.data());
    words.push_back(nullptr);
    execv("/proc/self/exe", words.data());
    _exit(kOwnErrorStatus);
  }
  int status = 0;
  while (waitpid(*child, &status, 0) < 0 && errno == EINTR) continue;
  const off_t end = lseek(file.get(), 0, SEEK_END);
  std::string text(std::clamp<off_t>(end, 0, kLongestPrinted), '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), end - std::ssize(text)), 0));
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
    text += fmt::format("\n`skidless {}` takes too long. Run it yourself.\n", arguments[0]);
  return text;
}

std::string paragraph(std::string_view title, std::string_view text, size_t most_lines) {
  std::vector<std::string> lines;
  while (!text.empty()) lines.push_back(fmt::format("  {}\n", printable(take_until(text, '\n'))));
  std::string all = lines.empty() ? "" : fmt::format("\n{}\n", title);
  for (const std::string& line : std::span(lines).last(std::min(lines.size(), most_lines))) all += line;
  return all;
}

bool has_timed_out(const listing::Entry& entry) {
  if (entry.outcome != listing::Entry::Outcome::Returned) return false;
  const sys::Args& args = entry.event.args;
  switch (entry.event.detail) {
    case SYS_futex: return entry.result == -ETIMEDOUT;
    case SYS_poll: return entry.result == 0 && args[1] != 0 && static_cast<int>(args[2]) > 0;
    case SYS_epoll_wait:
    case SYS_epoll_pwait: return entry.result == 0 && static_cast<int>(args[3]) > 0;
    default: return false;
  }
}

// Of the last wait that ran out while a thread that could have run did not.
std::string note_on_time_outs(const trace::Directory& directory) {
  struct Thread {
    bool can_run = false;
    uint64_t instructions_at_call = 0;  // of its whole stream
  };
  struct Stream {
    uint64_t instructions = 0;
    std::map<uint32_t, Thread> threads;
  };
  std::map<trace::StreamId, Stream> streams;
  std::string note;
  std::ignore = listing::for_each_entry(directory.data(), [&](const listing::Entry& entry) -> Result<> {
    auto& [instructions, threads] = streams[entry.position.stream];
    instructions += entry.event.instructions;
    Thread& thread = threads[entry.event.tid];
    if (entry.is_call()) thread.instructions_at_call = instructions;
    thread.can_run = false;
    if (has_timed_out(entry) && instructions - thread.instructions_at_call < kFewInstructions) {
      const auto held = std::ranges::find_if(threads, [](const auto& each) { return each.second.can_run; });
      if (held != threads.end()) {
        note = fmt::format(
            "\nThread {}'s wait at {} timed out while hunt held thread {} back. If that is the failure, "
            "the time-out is\nonly too short for a busy machine.\n",
            entry.event.tid, entry.position.text(), held->first);
      }
    }
    thread.can_run = !entry.end && !(entry.is_call() && entry.outcome == listing::Entry::Outcome::Unfinished);
    return {};
  });
  return note;
}

// A crash, or else a hang or a failure in a process with threads, and of those the first to end.
const debug::ProcessHistory& likeliest_culprit(const std::vector<debug::ProcessHistory>& histories) {
  return *std::ranges::min_element(histories, {}, [](const debug::ProcessHistory& each) {
    const bool has_passed = each.end && each.end->status == 0 && each.end->signal == 0;
    return std::tuple(!each.has_crashed(), has_passed, each.threads == 1,
                      each.end ? each.ended_at : UINT64_MAX);
  });
}

}  // namespace

Result<uint32_t> find_lost_update(const std::string& trace, const std::function<bool()>& may_go_on) {
  const auto replay = launch::Replay::open(trace);
  if (!replay) return replay.error();
  const auto histories = debug::survey(replay->directory());
  if (!histories) return histories.error();
  Patience patience(may_go_on);
  for (const debug::ProcessHistory& history : *histories) {
    const auto is_own = [](const auto& file) { return replay_rpc::is_own_code(file.first); };
    if (history.threads == 1 || std::ranges::none_of(history.files, is_own)) continue;
    debug::Timeline timeline(
        history, [&](int socket) { return replay->start_inspected(socket); }, 0);
    const auto arrival = timeline.go_to(history.spans.back().first, patience);
    if (!arrival || !timeline.has_begun()) return arrival ? Result<uint32_t>(0) : arrival.error();
    const auto races = debug::find_races(timeline, kMostRacesLookedAt, patience);
    if (!races) return races.error();
    for (size_t index = 0; index < races->size(); index++) {
      if (loses_an_update((*races)[index], (*races)[index ^ 1])) return history.pid;
    }
  }
  return 0U;
}

std::string diagnosis_of(const std::string& trace, uint32_t pid, std::chrono::milliseconds patience) {
  const std::string path = trace.starts_with('/') ? trace : "./" + trace;
  const auto directory = trace::Directory::open(trace);
  const auto histories = directory ? debug::survey(*directory) : directory.error();
  if (!histories || histories->empty()) return "";
  const bool has_failed = pid == 0;
  std::string text;
  if (has_failed) {
    const std::string output = printed_by({"replay", path}, patience);
    text = note_on_time_outs(*directory) +
           paragraph("Its last output:", output.substr(0, output.rfind("skidless: the trace ends early")),
                     kLinesOfOutput);
  }
  if (!launch::check_program("gdb", getenv("PATH")))
    return text + "\nWith gdb installed, its stacks would be here.\n";

  const auto given = std::ranges::find(*histories, pid, &debug::ProcessHistory::pid);
  const debug::ProcessHistory& culprit = given != histories->end() ? *given : likeliest_culprit(*histories);
  const auto answer = [&](const char* kind, const char* rows) {
    return printed_by({"query", "--limit", rows, "-p", std::to_string(culprit.pid), path, kind}, patience);
  };
  const std::string whose = fmt::format("process {} ({})", culprit.pid, printable(culprit.program));
  if (has_failed) text += paragraph(fmt::format("The end of {}:", whose), answer("ending", "16"), SIZE_MAX);
  const std::string races = culprit.threads > 1 ? answer("races", "3") : "";
  return races.starts_with("Nothing")
             ? text
             : text + paragraph(fmt::format("The data races of {}:", whose), races, SIZE_MAX);
}

}  // namespace skidless::hunt
