#include "frontend/launch/recording.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <ctime>

#include "base/clock.h"
#include "base/lifted_limit.h"
#include "common/cpuid/extensions.h"
#include "frontend/launch/service.h"
#include "frontend/report/stat_formats.h"

namespace skidless::launch {
namespace {

rlim_t limit_on(int resource) {
  rlimit limit{};
  sys::call(SYS_getrlimit, resource, &limit);
  return limit.rlim_cur;
}

trace::FileId printed_file(int fd) {
  struct stat status {};
  const bool is_open = (fcntl(fd, F_GETFD) & FD_CLOEXEC) == 0 && fstat(fd, &status) == 0;
  return is_open ? trace::FileId{status.st_dev, status.st_ino} : trace::FileId{};
}

trace::Manifest manifest_for(const RecordOptions& options) {
  trace::Manifest manifest{.recorder = SKIDLESS_VERSION,
                           .started = time(nullptr),
                           .portable_cpu = options.portable_cpu,
                           .extensions = x86::shown_extensions(options.portable_cpu),
                           .chaos_seed = options.chaos_seed,
                           .instruction_rules = run_shm::Tracing::kInstructionRules};
  for (const std::string& word : options.command) manifest.command.push_back(printable(word));
  return manifest;
}

// The PMU needs a large sparse file. Few programs need the PMU, so they are
// recorded all the same, and perf_event_open is refused by name.
Result<Fd> create_shm(const run_shm::Settings& settings, const Service& service) {
  if (limit_on(RLIMIT_AS) == RLIM_INFINITY) {
    if (auto shm = service.create_shm(settings)) return shm;
  }
  return run_shm::RunShm::create(settings);
}

std::vector<std::string> warnings_in(std::vector<run_shm::Note> notes) {
  for (run_shm::Note& note : notes) {
    if (note.kind != run_shm::NoteKind::Uncounted) continue;
    note = {run_shm::NoteKind::Warning, fmt::format("{} ran unrecorded", note.subject),
            fmt::format("{}; a replay lacks what it printed", note.reason), note.times};
  }
  return report::caveats({.notes = std::move(notes)});
}

Result<Recorded> record_into(trace::Directory& directory, const RecordOptions& options,
                             const RecordSession& session) {
  session->printed = {printed_file(STDOUT_FILENO), printed_file(STDERR_FILENO)};
  session->shared_files = directory.shared_files();
  session->keep_last = options.keep_last;
  session->has_chaos = options.chaos_seed.has_value();
  session->injects_faults = options.injects_faults && session->has_chaos;
  session->chaos_seed = options.chaos_seed.value_or(0);
  const auto service = Service::prepare({}, perf::ModelChoice::Host, options.portable_cpu);
  run_shm::Settings settings{.code_cache = options.code_cache};
  settings.tracing = {run_shm::Tracing::Mode::Record, directory.data(), session.fd()};
  settings.portable_cpu = options.portable_cpu;
  const auto shm_fd = create_shm(settings, service);
  if (!shm_fd) return shm_fd.error();
  const auto shm = run_shm::RunShm::attach(shm_fd->get());
  if (!shm) return shm.error();
  const auto finished = run_under_runtime(options.command, shm_fd->get());
  if (!finished) return finished.error();

  Recorded recorded{.ending = finished->ending, .warnings = warnings_in(shm->read_notes())};
  const int failure = session->failure;
  if (failure == 0 && directory.contents().streams.empty()) return recorded;
  const trace::Summary summary{finished->ending.exit_status, finished->ending.signal,
                               failure != 0 ? describe_errno(failure) : "", recorded.warnings};
  if (const auto written = directory.finish(summary); !written) recorded.failure = written.error();
  if (failure != 0) {
    recorded.failure = Error{
        .what = fmt::format("the trace '{}' ends early; the program ran on unrecorded", directory.path()),
        .cause = summary.failure,
        .remedy = "it replays up to that point; make room, or record elsewhere with -o"};
  }
  recorded.trace = std::move(directory);
  return recorded;
}

}  // namespace

Result<RecordSession> create_record_session() {
  const LiftedLimit lifted(RLIMIT_FSIZE);
  const uint64_t size =
      align_down(std::min<uint64_t>(trace::RecordSession::kMemory, limit_on(RLIMIT_FSIZE)), kPageSize);
  if (size < trace::RecordSession::kMinMemory) {
    return Error{.what = "cannot record",
                 .cause = fmt::format("files are limited to {} bytes", limit_on(RLIMIT_FSIZE)),
                 .remedy = "lift the limit (ulimit -f unlimited)"};
  }
  const uint64_t stamps_size =
      limit_on(RLIMIT_FSIZE) - size >= trace::RecordSession::kStamps ? trace::RecordSession::kStamps : 0;
  auto session = RecordSession::create(size + stamps_size);
  if (!session) return session;
  (*session)->memory_size = size;
  (*session)->stamps_size = stamps_size;
  (*session)->started = time(nullptr);
  (*session)->start_time = monotonic_time();
  (*session)->awake = 1;
  return session;
}

Result<Recorded> record_command(const RecordOptions& options, const RecordSession& session) {
  if (const auto missing = x86::missing_extensions(x86::shown_extensions(options.portable_cpu));
      !missing.empty()) {
    return Error{.what = "cannot record on the portable CPU",
                 .cause = fmt::format("this machine lacks {}", fmt::join(missing, ", ")),
                 .remedy = "leave out --cpu portable"};
  }
  auto directory = trace::Directory::create(options.path, options.command.front(), manifest_for(options));
  if (!directory) return directory.error();
  auto recorded = record_into(*directory, options, session);
  if (!recorded || !recorded->trace) directory->remove();
  trace::Directory::prune_shared_files();
  return recorded;
}

}  // namespace skidless::launch
