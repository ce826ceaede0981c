#include "frontend/launch/verification_run.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstring>

#include "base/fatal.h"
#include "base/text.h"
#include "common/abi/syscall_text.h"
#include "common/counts/event_list.h"
#include "common/run_shm/syscall_journal.h"
#include "frontend/launch/fork.h"
#include "frontend/launch/launch.h"
#include "frontend/launch/signals.h"
#include "frontend/launch/task_status.h"

namespace skidless::launch {
namespace {

using run_shm::SyscallJournal;
using Entries = std::span<const SyscallJournal::Entry>;

// The program can write to the journal, so nothing in it is trusted.
Entries entries_in(const Mapping& mapping) {
  const auto& journal = *reinterpret_cast<const SyscallJournal*>(mapping.data());
  return Entries(journal.entries).first(std::min<uint64_t>(journal.size, journal.entries.size()));
}

std::string describe(const SyscallJournal::Entry& entry) {
  const std::string_view subject = text_of(entry.subject);
  return fmt::format("{}{}{} in {} (thread {}, after {} instructions)", abi::syscall_name(entry.number),
                     subject.empty() ? "" : " of ", subject, text_of(entry.program), entry.thread,
                     entry.instructions);
}

std::string first_difference(Entries first, Entries second) {
  for (size_t i = 0; i < std::min(first.size(), second.size()); i++) {
    const SyscallJournal::Entry& a = first[i];
    const SyscallJournal::Entry& b = second[i];
    if (a.number != b.number || a.thread != b.thread || a.instructions != b.instructions)
      return fmt::format("all system calls agreed until the first run came to {}, and the second to {}",
                         describe(a), describe(b));
    if (a.result != b.result)
      return fmt::format("{} returned {}, and then {}", describe(a), abi::describe_result(a.number, a.result),
                         abi::describe_result(b.number, b.result));
    if (a.output_hash != b.output_hash) return fmt::format("{} gave other data the second time", describe(a));
  }
  return fmt::format("the first {} system calls agreed, and no later one was noted in both runs",
                     std::min(first.size(), second.size()));
}

// Standing in for a program uses up a process's signal settings and pipes, so a child does that.
Result<report::Ending> run_in_child(std::span<const std::string> command, int shm_fd,
                                    const std::function<void()>& before_exec) {
  const CallerSignals caller_signals = CallerSignals::take_over();
  const auto child = fork_process();
  if (!child) return child.error();
  if (*child == 0) {
    caller_signals.restore();
    const auto finished = run_under_runtime(command, shm_fd, {}, before_exec);
    if (!finished) exit_with(finished.error());
    _exit(finished->ending.exit_status);
  }
  int status = 0;
  int stopped_by = 0;
  while (waitpid(*child, &status, WNOHANG) == 0) {
    const int signal = await_signal().si_signo;
    if (signal == SIGTSTP) take_default_action(signal);
    if (signal != SIGINT && signal != SIGTERM && signal != SIGHUP && signal != SIGQUIT) continue;
    stopped_by = signal;
    kill(*child, signal);
  }
  caller_signals.restore();
  return report::Ending{.exit_status = WEXITSTATUS(status), .signal = stopped_by};
}

}  // namespace

Result<VerificationRun> VerificationRun::run(std::span<const std::string> command,
                                             const run_shm::Settings& settings,
                                             const std::function<void()>& before_exec) {
  auto shm_fd = run_shm::RunShm::create(settings);
  if (!shm_fd) return shm_fd.error();
  const auto shm = run_shm::RunShm::attach(shm_fd->get());
  if (!shm) return shm.error();
  const off_t input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
  const auto ending = run_in_child(command, shm_fd->get(), before_exec);
  if (!ending) return ending.error();
  if (input_offset >= 0) lseek(STDIN_FILENO, input_offset, SEEK_SET);
  auto threads = read_task_counts(*shm, shm_fd->get());
  if (!threads) return threads.error();

  VerificationRun first_run;
  first_run.shm_fd_ = std::move(*shm_fd);
  first_run.journal_offset_ = shm->hermetic_memory_offset() + run_shm::Hermetic::kStateSize;
  first_run.report_ = {.ending = *ending, .threads = std::move(*threads), .notes = shm->read_notes()};
  return first_run;
}

std::optional<report::Ending> VerificationRun::early_ending() const {
  const bool has_started = !report_.threads.empty() || !report_.notes.empty();
  return has_started && report_.ending.signal == 0 ? std::nullopt : std::optional(report_.ending);
}

Result<> VerificationRun::compare_with(const report::StatReport& second, int second_shm_fd) const {
  for (const counts::NamedEvent& named : second.events) {
    const uint64_t before = report_.total()[named.event];
    const uint64_t after = second.total()[named.event];
    if (before == after) continue;
    const auto first_journal = Mapping::shared(shm_fd_.get(), journal_offset_, sizeof(SyscallJournal));
    if (!first_journal) return first_journal.error();
    const auto second_journal = Mapping::shared(second_shm_fd, journal_offset_, sizeof(SyscallJournal));
    if (!second_journal) return second_journal.error();
    return Error{
        .what = fmt::format("the counts do not repeat: {} {}, and then {}", before,
                            counts::info(named.event).name, after),
        .cause = first_difference(entries_in(*first_journal), entries_in(*second_journal)),
        .remedy = "make that input the same for both runs: the first may have changed a file or a cache"};
  }
  return {};
}

}  // namespace skidless::launch
