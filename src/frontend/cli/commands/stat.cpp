#include <fmt/core.h>
#include <unistd.h>

#include "frontend/cli/options/code_cache_option.h"
#include "frontend/cli/options/hermetic_options.h"
#include "frontend/cli/options/model_option.h"
#include "frontend/cli/options/profile_options.h"
#include "frontend/cli/options/scope_options.h"
#include "frontend/cli/options/window_options.h"
#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/launch/launch.h"
#include "frontend/launch/task_status.h"
#include "frontend/launch/verification_run.h"
#include "frontend/profile/formats.h"
#include "frontend/profile/session.h"
#include "frontend/report/stat_formats.h"

namespace skidless::cli {
namespace {

constexpr const char* kDefaultEvents = "instructions,branches";

class Stat : public Subcommand {
 public:
  Syntax syntax() override {
    Syntax syntax{
        .name = "stat",
        .summary = "Run a command and count its events, over all of its threads and children",
        .options = {{"-e,--event", "EVENTS", fmt::format("Events to count (default: {})", kDefaultEvents),
                     &event_lists_},
                    {"-o,--output", "FILE", "Write the report to FILE instead of stderr", &output_path_},
                    {"--json", "", "Report as JSON", &json_},
                    {"-x,--field-separator", "SEP", "Report as CSV, in perf stat's field order", &separator_},
                    {"--per-thread", "", "Show each thread's counts", &report_.per_thread},
                    {"--per-process", "", "Show each process's counts", &report_.per_process},
                    {"--by-function", "", "Show each function's own counts", &by_function_},
                    model_.option(),
                    code_cache_.size_option(),
                    code_cache_.saving_option()},
        .command = &report_.command};
    scope_.add_to(syntax);
    syntax.options.push_back(window_.interval_option());
    window_.add_to(syntax);
    hermetic_.add_to(syntax);
    syntax.options.push_back(
        {"--verify", "", "With --hermetic: run twice, and fail if the counts differ", &verify_});
    syntax.examples = {{"Count instructions and branches", "skidless stat -- ls -l"},
                       {"Choose the events, and show each process of a pipeline",
                        "skidless stat -e instructions,loads,stores --per-process -- sh -c 'ls | sort'"},
                       {"Write counts that are the same in every run, for compare",
                        "skidless stat --hermetic --by-function --json -o new.json -- ls -l"}};
    return syntax;
  }

  Result<Ending> run() override {
    auto settings = read_options();
    if (!settings) return settings.error();
    auto output = output_path_ ? Output::file(*output_path_) : Output::stream(STDERR_FILENO);
    if (!output) return output.error();
    std::optional<launch::VerificationRun> first_run;
    if (verify_) {
      auto first = launch::VerificationRun::run(report_.command, *settings, [&] { hermetic_.enter(); });
      if (!first) return first.error();
      if (const auto ending = first->early_ending()) return *ending;
      first_run = std::move(*first);
    }
    if (function_request_) profile::ProfileSession::prepare(*function_request_, *settings);
    const auto shm_fd = run_shm::RunShm::create(*settings);
    if (!shm_fd) return shm_fd.error();
    if (const auto measured = measure(*shm_fd, *output); !measured) return measured.error();

    // The runtime could not start the program, and has said why.
    if (report_.threads.empty() && report_.notes.empty()) return report_.ending;
    Result<> outcome = output->write(formatted_report());
    if (outcome && first_run) outcome = first_run->compare_with(report_, shm_fd->get());
    return ending_after(outcome, report_.ending);
  }

 private:
  Result<run_shm::Settings> read_options() {
    if (const auto usable = read_separator(); !usable) return usable.error();
    if (event_lists_.empty()) event_lists_ = {kDefaultEvents};
    auto events = counts::parse_event_lists(event_lists_);
    if (!events) return events.error();
    report_.events = std::move(*events);
    const auto code_cache = code_cache_.settings();
    if (!code_cache) return code_cache.error();

    run_shm::Settings settings{.slot_per_thread = report_.per_thread || report_.per_process,
                               .code_cache = *code_cache,
                               .counts_regions = true};
    for (const counts::NamedEvent& named : report_.events) settings.events.add(named.event);
    if (const auto usable = model_.apply_to(settings); !usable) return usable.error();
    if (counts::needs_models(settings.events)) report_.geometry = settings.geometry;
    if (const auto usable = read_by_function(); !usable) return usable.error();
    if (const auto usable = read_scope(); !usable) return usable.error();
    if (const auto usable = read_window(); !usable) return usable.error();
    if (const auto prepared = read_hermetic(settings); !prepared) return prepared.error();
    return settings;
  }

  Result<> read_by_function() {
    if (!by_function_) return {};
    if (separator_) {
      return Error{.what = "cannot use both --by-function and -x",
                   .cause = "perf's fields have no place for a function",
                   .remedy = "use --json"};
    }
    auto request = request_exact_counts(report_.events, "--by-function");
    if (!request) return request.error();
    function_request_ = std::move(*request);
    // Only the JSON has a place for them.
    function_request_->settings.counts_calls &= json_;
    function_request_->settings.keeps_contexts = function_request_->settings.counts_calls;
    return {};
  }

  // The profiler follows it, even if it has no event to profile.
  Result<> read_scope() {
    report_.scope = scope_.description();
    if (report_.scope.empty()) return {};
    if (verify_) {
      return Error{.what = fmt::format("cannot use --verify with {}", printable(report_.scope)),
                   .cause = "it compares whole runs",
                   .remedy = "verify the command in a run of its own"};
    }
    return scope_.apply_to(function_request_ ? *function_request_ : function_request_.emplace());
  }

  Result<> read_window() {
    if (window_.has_intervals() && separator_ && (report_.per_thread || report_.per_process)) {
      return Error{.what = "cannot use -I and -x with --per-thread or --per-process",
                   .cause = "an interval has only the whole command's counts",
                   .remedy = "use --json, or leave one of them out"};
    }
    auto request = window_.request(report_.scope, verify_ ? "--verify" : by_function_ ? "--by-function" : "");
    if (!request) return request.error();
    window_request_ = std::move(*request);
    return {};
  }

  // The JSON is one object, so it has them all at the end.
  void add_interval(const report::Interval& interval, Output& output) {
    const auto start = report_.intervals.empty() ? std::chrono::nanoseconds() : report_.intervals.back().end;
    report_.intervals.push_back(interval);
    if (json_) return;
    output.write_early(separator_ ? report::interval_csv(interval, interval.end - start, report_, *separator_)
                                  : report::interval_table(interval, report_));
  }

  Result<> read_hermetic(run_shm::Settings& settings) {
    if (verify_ && !hermetic_.is_on()) {
      return Error{.what = "cannot use --verify here",
                   .cause = "only a hermetic run is meant to repeat",
                   .remedy = "add --hermetic"};
    }
    if (auto prepared = hermetic_.prepare(settings); !prepared) return prepared;
    settings.hermetic.keeps_journal = verify_;
    report_.hermetic = settings.hermetic;
    report_.environment_names = hermetic_.environment_names();
    return {};
  }

  Result<> read_separator() {
    if (!separator_) return {};
    if (json_) {
      return Error{.what = "cannot use both --json and -x",
                   .cause = "the report has one form",
                   .remedy = "leave one of them out"};
    }
    if (separator_->empty() || separator_->find_first_of("\"\r\n") != std::string::npos) {
      return Error{.what = fmt::format("cannot separate fields with '{}'", *separator_),
                   .cause = "a separator cannot be empty, or hold a double quote or a line break",
                   .remedy = "use -x, or -x';'"};
    }
    if (*separator_ == "\\t") separator_ = "\t";  // as in perf
    return {};
  }

  Result<> measure(const Fd& shm_fd, Output& output) {
    const auto shm = run_shm::RunShm::attach(shm_fd.get());
    if (!shm) return shm.error();
    std::unique_ptr<profile::ProfileSession> session;
    if (function_request_) {
      auto opened = profile::ProfileSession::open(*function_request_, *shm, shm_fd.get());
      if (!opened) return opened.error();
      session = std::move(*opened);
    }
    launch::CountingWindow window(
        std::move(window_request_), *shm, shm_fd.get(),
        {.interval_ended = [&](const auto& interval) { add_interval(interval, output); }});
    const auto start_session = [&] {
      window.start();
      if (session) session->start();
    };
    const auto finished =
        launch::run_under_runtime(report_.command, shm_fd.get(), start_session, [&] { hermetic_.enter(); });
    if (!finished) return finished.error();
    window.stop();
    if (session) session->stop();
    auto threads = launch::read_task_counts(*shm, shm_fd.get());
    if (!threads) return threads.error();

    report_.ending = finished->ending;
    report_.times = finished->times;
    report_.threads = std::move(*threads);
    if (!report_.threads.empty()) window.finish(report_);
    report_.notes = shm->read_notes();
    report_.regions = shm->regions().read();
    if (session) session->add_notes(report_);
    if (by_function_) {
      profile::add_functions(session->profile(report_, profile::Detail::Functions), session->modules(),
                             shm->regions(), report_);
    }
    return {};
  }

  std::string formatted_report() const {
    if (json_) return report::stat_json(report_);
    return separator_ ? report::stat_csv(report_, *separator_) : report::stat_table(report_);
  }

  std::vector<std::string> event_lists_;
  std::optional<std::string> output_path_;
  bool json_ = false;
  bool by_function_ = false;
  std::optional<profile::ProfileRequest> function_request_;
  std::optional<std::string> separator_;
  ScopeOptions scope_;
  ModelOption model_;
  CodeCacheOption code_cache_;
  HermeticOptions hermetic_;
  WindowOptions window_;
  launch::WindowRequest window_request_;
  bool verify_ = false;
  report::StatReport report_;
};

}  // namespace

std::unique_ptr<Subcommand> make_stat() { return std::make_unique<Stat>(); }

}  // namespace skidless::cli
