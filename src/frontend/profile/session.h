#pragma once

#include <atomic>
#include <thread>

#include "base/non_copyable.h"
#include "common/counts/event_list.h"
#include "common/samples/queue_reader.h"
#include "frontend/profile/collector.h"
#include "frontend/profile/function_search.h"
#include "frontend/profile/naming.h"
#include "frontend/profile/perf_export.h"
#include "frontend/report/stat_report.h"

namespace skidless::profile {

struct ProfileRequest {
  std::vector<counts::NamedEvent> events;
  samples::Settings settings;
  std::vector<std::string> debug_directories;
  // For the settings' scope.
  std::vector<std::string> function_patterns;
  bool keeps_parts = false;
};

// The front end's half of a profile. While the program runs, a thread takes in what the runtime sends.
class ProfileSession : NonCopyable {
 public:
  // What the run's shared memory needs for this.
  static void prepare(const ProfileRequest& request, run_shm::Settings& settings);
  static Result<std::unique_ptr<ProfileSession>> open(const ProfileRequest& request,
                                                      const run_shm::RunShm& shm, int shm_fd);
  ~ProfileSession() { stop(); }

  PerfExport& export_to(Fd perf_data);
  // Changes this process in ways that the program must not inherit, so it comes after the fork.
  void start();
  // Meanwhile no samples are sent. Any thread may call it.
  void set_paused(bool is_paused) const { reader_.set_paused(is_paused); }
  // Takes in what has been sent up to now, and no more.
  void stop();
  // The result points into this session.
  Profile profile(const report::StatReport& run, Detail detail);
  // What the reader of that profile should know.
  std::vector<std::string> caveats(const Profile& profile) const;

  // Says if the run has missed its scope.
  void add_notes(report::StatReport& run) const;

  const Parts& parts() const { return collector_.parts(); }
  const Modules& modules() { return collector_.modules(); }

 private:
  ProfileSession(const ProfileRequest& request, samples::QueueReader reader)
      : request_(request),
        reader_(std::move(reader)),
        collector_(request.settings, request.debug_directories, request.keeps_parts),
        functions_(request.function_patterns, !request.settings.scope.functions_toggle) {}

  void read();
  void answer(samples::ImageId image, const samples::EntriesWanted& wanted);

  ProfileRequest request_;
  samples::QueueReader reader_;
  Collector collector_;
  FunctionSearch functions_;
  std::optional<PerfExport> export_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace skidless::profile
