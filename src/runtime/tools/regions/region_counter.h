// Counts the sections that a program marks with skidless.h.
#pragma once

#include "runtime/guest/machine.h"

namespace skidless::regions {

class RegionCounter final : public guest::Tool {
 public:
  // Adds one to the machine, for good.
  static void install(guest::Machine& machine);
  // The indices of those whose counts the thread is adding to. None if the machine has no such tool.
  static std::vector<uint32_t> regions_of(const guest::Thread& thread);

  std::unique_ptr<guest::ToolData> child_planned(guest::Thread& parent,
                                                 const guest::CloneRequest& request) override;
  void stopped(guest::Thread& thread, const engine::Stop& stop) override;
  void stop_handled(guest::Thread& thread) override;

 private:
  explicit RegionCounter(size_t index) : index_(index) {}

  size_t index_;  // among the machine's tools
};

}  // namespace skidless::regions
