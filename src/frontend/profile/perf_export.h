// Writes the profiler's messages to perf.data as they come.
#pragma once

#include "common/counts/event_list.h"
#include "common/perf/data_file.h"
#include "common/samples/messages.h"
#include "common/samples/settings.h"
#include "frontend/profile/modules.h"

namespace skidless::profile {

class PerfExport {
 public:
  PerfExport(Fd fd, const samples::Settings& settings, std::span<const counts::NamedEvent> events);

  void take(const samples::Message& message);
  void finish(const Modules& modules, std::vector<std::string> command_line);
  perf::DataFile& file() { return file_; }

 private:
  void add(const samples::Started& started);
  void add(const samples::Named& named);
  void add(const samples::Mapped& mapped);
  void add(const samples::JitNames& /*names*/) {}
  void add(const samples::Sampled& sampled);
  void add(const samples::Counted& counted);
  void add(const samples::Ended& ended);
  // perf.data has no place for the rest, such as exact calls.
  void add(const auto& /*other*/) {}
  void add_sample(size_t event);
  const std::string& path_for_perf(const std::string& name, const std::string& copy);

  samples::Settings settings_;
  perf::DataFile file_;
  perf::Origin origin_;
  perf::Sample sample_;
  uint64_t first_sample_time_ = 0;
  uint64_t last_sample_time_ = 0;
  std::map<std::pair<std::string, std::string>, bool> is_unchanged_;
  // perf subtracts each read of a group from the one before, whichever thread that came from.
  std::array<uint64_t, counts::kEventCount> group_totals_{};
};

}  // namespace skidless::profile
