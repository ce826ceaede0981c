#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

#include "frontend/cli/options/code_cache_option.h"
#include "frontend/cli/options/hermetic_options.h"
#include "frontend/cli/options/model_option.h"
#include "frontend/cli/options/profile_options.h"
#include "frontend/cli/options/profile_outputs.h"
#include "frontend/cli/options/scope_options.h"
#include "frontend/cli/options/window_options.h"
#include "frontend/launch/launch.h"
#include "frontend/launch/path_search.h"
#include "frontend/launch/replaying.h"
#include "frontend/launch/task_status.h"
#include "frontend/profile/saved_profile.h"
#include "frontend/profile/session.h"
#include "frontend/profile/views/views.h"
#include "frontend/report/stat_formats.h"

namespace skidless::cli {
namespace {

std::vector<std::string> own_command_line() {
  std::vector<std::string> words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

class Profile : public Subcommand {
 public:
  Syntax syntax() override {
    Syntax syntax{.name = "profile",
                  .summary = "Run a command and find where its events happen, with no skid",
                  .options = options_.options(),
                  .command = &run_.command,
                  .instead_of_command = &trace_path_};
    syntax.options.push_back({"--trace", "DIR", "Profile this recording instead of a command", &trace_path_});
    for (Option& option : outputs_.options()) syntax.options.push_back(std::move(option));
    syntax.options.push_back(model_.option());
    syntax.options.push_back(code_cache_.size_option());
    syntax.options.push_back(code_cache_.saving_option());
    scope_.add_to(syntax);
    window_.add_to(syntax);
    hermetic_.add_to(syntax);
    syntax.examples = {
        {"Show the hottest functions, and write perf.data", "skidless profile -- ls -l"},
        {"Draw a flame graph of the loads", "skidless profile -e loads --flamegraph loads.svg -- ls -l"},
        {"Count every line exactly, for KCachegrind",
         "skidless profile --exact --callgrind callgrind.out -- ls -l"}};
    return syntax;
  }

  Result<Ending> run() override {
    auto request = options_.request();
    if (!request) return request.error();
    request->settings.keeps_contexts = request->settings.counts_calls && outputs_.shows_stacks();
    if (const auto usable = scope_.apply_to(*request); !usable) return usable.error();
    run_.scope = scope_.description();
    const auto code_cache = code_cache_.settings();
    if (!code_cache) return code_cache.error();
    run_shm::Settings settings{.code_cache = *code_cache};
    if (const auto usable = model_.apply_to(settings); !usable) return usable.error();
    if (const auto prepared = hermetic_.prepare(settings); !prepared) return prepared.error();
    if (request->settings.time_period != 0 && (trace_path_ || hermetic_.is_on())) {
      return Error{.what = "cannot sample by time with --trace or --hermetic",
                   .cause = "a replay's time is not the program's, and a hermetic run must not depend on it",
                   .remedy = "use -e estimated-cycles, or profile a plain run"};
    }
    if (const auto usable = read_window(request->settings); !usable) return usable.error();
    if (const auto found = find_subject(settings); !found) return found.error();
    profile::ProfileSession::prepare(*request, settings);
    const auto shm_fd = run_shm::RunShm::create(settings);
    if (!shm_fd) return shm_fd.error();
    const auto shm = run_shm::RunShm::attach(shm_fd->get());
    if (!shm) return shm.error();
    const auto session = profile::ProfileSession::open(*request, *shm, shm_fd->get());
    if (!session) return session.error();
    auto ending = profile(**session, *shm, shm_fd->get());
    outputs_.close();
    return ending;
  }

 private:
  Result<> read_window(const samples::Settings& settings) {
    auto request = window_.request(run_.scope, trace_path_ ? "--trace" : settings.exact ? "--exact" : "");
    if (!request) return request.error();
    window_request_ = std::move(*request);
    return {};
  }

  // A mistyped command must not push the last profile aside, so this comes before the outputs.
  Result<> find_subject(run_shm::Settings& settings) {
    if (!trace_path_) return launch::check_program(run_.command.front(), getenv("PATH"));
    if (!run_.command.empty() || hermetic_.is_on()) {
      return Error{.what = "cannot use --trace with a command or with --hermetic",
                   .cause = "a trace is of a run that has been made",
                   .remedy = "leave --trace out, or the other"};
    }
    auto opened = launch::Replay::open(trace_path_);
    if (!opened) return opened.error();
    settings = replay_.emplace(std::move(*opened)).complete(settings);
    run_.command = replay_->directory().manifest().command;
    return {};
  }

  Result<> run_command(profile::ProfileSession& session, const run_shm::RunShm& shm, int shm_fd) {
    launch::CountingWindow window(std::move(window_request_), shm, shm_fd,
                                  {.switched = [&](bool is_paused) { session.set_paused(is_paused); }});
    const auto start = [&] {
      window.start();
      session.start();
    };
    const auto finished = launch::run_under_runtime(run_.command, shm_fd, start, [&] { hermetic_.enter(); });
    if (!finished) return finished.error();
    window.stop();
    session.stop();
    auto threads = launch::read_task_counts(shm, shm_fd);
    if (!threads) return threads.error();
    run_.ending = finished->ending;
    run_.threads = std::move(*threads);
    window.finish(run_);
    return {};
  }

  // How the recorded program ended is no news, so a whole replay is a success.
  Result<> replay(profile::ProfileSession& session, const run_shm::RunShm& shm, int shm_fd) {
    const auto outcome = replay_->run(shm_fd, true, [&] { session.start(); });
    if (!outcome) return outcome.error();
    const auto threads = shm.read_threads(shm_fd);
    if (!threads) return threads.error();
    for (const run_shm::ThreadCounts& thread : *threads) run_.threads.push_back({.counts = thread.counts});
    run_.ending = outcome->failure.value_or(Ending{});
    why_incomplete_ = outcome->failure ? "the replay did not reach the end" : outcome->why_it_ends_early;
    return {};
  }

  Result<Ending> profile(profile::ProfileSession& session, const run_shm::RunShm& shm, int shm_fd) {
    auto errors = Output::stream(STDERR_FILENO);
    auto perf_fd = outputs_.open();
    if (!perf_fd) return perf_fd.error();
    profile::PerfExport& perf_data = session.export_to(std::move(*perf_fd));
    if (const auto written = state_of(perf_data.file()); !written) return written.error();

    const Result<> ran = replay_ ? replay(session, shm, shm_fd) : run_command(session, shm, shm_fd);
    session.stop();
    perf_data.finish(session.modules(), own_command_line());
    if (!ran) return ran.error();
    run_.notes = shm.read_notes();
    session.add_notes(run_);
    // The runtime could not start the program, and has said why.
    if (run_.threads.empty() && run_.notes.empty()) return run_.ending;

    const profile::Profile profile = session.profile(run_, profile::Detail::Lines);
    Result<> written = outputs_.write(profile);
    const std::string remarked = remarks(session, profile);
    perf_data.file().close(outputs_.saves_profile() ? profile::saved_form(profile, remarked)
                                                    : std::vector<std::byte>());
    if (written) written = state_of(perf_data.file());
    const std::string text = profile::show(profile, profile::kTable, {.width = width_for(STDERR_FILENO)}) +
                             remarked + (written ? outputs_.advice(profile) + "\n" : "");
    // The files matter more than a table that has nowhere to go.
    if (errors) std::ignore = errors->write(text);
    return ending_after(written, run_.ending);
  }

  Result<> state_of(const perf::DataFile& file) const {
    if (file.error() == 0) return {};
    return Error{.what = fmt::format("cannot write all samples to '{}'", outputs_.perf_data_path()),
                 .cause = describe_errno(file.error()),
                 .remedy = "make room there, or take fewer samples with a larger -c"};
  }

  std::string remarks(const profile::ProfileSession& session, const profile::Profile& profile) const {
    std::vector<std::string> lines = session.caveats(profile);
    if (!profile.exact && profile.events[0].samples == 0)
      lines.emplace_back("no samples: no thread lasted a whole period; try a smaller -c, or --exact");
    if (!why_incomplete_.empty()) lines.push_back("incomplete: " + printable(why_incomplete_));
    return report::remarks(run_, lines);
  }

  ProfileOptions options_;
  ProfileOutputs outputs_;
  ScopeOptions scope_;
  ModelOption model_;
  CodeCacheOption code_cache_;
  HermeticOptions hermetic_;
  WindowOptions window_;
  launch::WindowRequest window_request_;
  std::optional<std::string> trace_path_;
  std::optional<launch::Replay> replay_;
  std::string why_incomplete_;
  report::StatReport run_;
};

}  // namespace

std::unique_ptr<Subcommand> make_profile() { return std::make_unique<Profile>(); }

}  // namespace skidless::cli
