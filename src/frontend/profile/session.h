#pragma once

#include <atomic>
#include <thread>

#include "common/counts/event_list.h"
#include "common/samples/queue_reader.h"
#include "frontend/profile/collector.h"
#include "frontend/profile/naming.h"
#include "frontend/profile/perf_export.h"
#include "frontend/report/stat_report.h"

namespace skidless::cli {

struct ProfileRequest {
  std::vector<counts::NamedEvent> events;
  samples::Settings settings;
  std::vector<std::string> debug_folders;
};

// The front end's half of a profile. While the program runs, a thread takes in what the runtime sends.
class ProfileSession {
 public:
  // What the run's ledger needs for this.
  static void prepare(const ProfileRequest& request, counts::Settings& settings);
  static Result<std::unique_ptr<ProfileSession>> open(const ProfileRequest& request,
                                                      const counts::Ledger& ledger, int ledger_fd);
  ProfileSession(const ProfileSession&) = delete;
  ProfileSession& operator=(const ProfileSession&) = delete;
  ~ProfileSession() { stop(); }

  hotspots::PerfExport& export_to(Fd perf_data);
  // Changes this process in ways that the program must not inherit, so it comes after the fork.
  void start();
  // Takes in what has been sent up to now, and no more.
  void stop();
  // The result points into this session.
  hotspots::Profile profile(const report::StatReport& run, hotspots::Detail detail);
  // What the reader of that profile should know.
  std::vector<std::string> caveats(const hotspots::Profile& profile) const;

  const hotspots::Modules& modules() { return collector_.modules(); }

 private:
  ProfileSession(const ProfileRequest& request, samples::LaneReader reader)
      : request_(request), reader_(std::move(reader)), collector_(request.settings, request.debug_folders) {}

  void read();

  ProfileRequest request_;
  samples::LaneReader reader_;
  hotspots::Collector collector_;
  std::optional<hotspots::PerfExport> export_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace skidless::cli
