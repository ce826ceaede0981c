#include "common/abi/trial.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <set>

#include "common/abi/syscall_policy.h"

namespace skidless::test {
namespace {

constexpr size_t kGap = 64;
// Enough to show a structure that is far larger than its row says.
constexpr size_t kMargin = 1024;

struct Run {
  long result;
  std::string after;
  std::set<size_t> changed;
  std::set<size_t> reported;
};

Run run_once(Stage& stage, const std::function<TrialCall(Stage&)>& stage_call, uint8_t poison,
             bool redirect) {
  static abi::SyscallOutputs outputs;
  stage.reset(poison);
  TrialCall made = stage_call(stage);
  const std::string before = stage.contents();
  outputs.prepare(made.number, made.args, stage, redirect);
  const long result = sys::invoke(made.number, made.args);
  if (redirect && abi::blocking_of(made.number, made.args) != abi::Blocking::Never) {
    EXPECT_TRUE(stage.contents() == before) << "a redirected call wrote the caller's memory";
  }
  Run run{outputs.finish(result, stage), stage.contents()};
  // The contents are the memory in use, and then its last page.
  const auto index = [&](uint64_t address) {
    const size_t offset = address - sys::word(stage.start());
    return offset < Stage::kSize - kPageSize ? offset : before.size() - (Stage::kSize - offset);
  };
  for (size_t i = 0; i < before.size(); i++) {
    if (before[i] != run.after[i]) run.changed.insert(i);
  }
  for (const GuestRange range : stage.reported()) {
    for (uint64_t at = range.start.raw; at < range.end.raw; at++) run.reported.insert(index(at));
  }
  EXPECT_TRUE(std::ranges::includes(run.reported, run.changed))
      << run.changed.size() << " bytes changed and " << run.reported.size() << " were reported, "
      << (redirect ? "with" : "without") << " redirection";
  return run;
}

}  // namespace

Stage::Stage() : memory_(std::move(*Mapping::anonymous(kSize + kPageSize))) {
  mprotect(start() + kSize, kPageSize, PROT_NONE);
}

void Stage::reset(uint8_t poison) {
  std::memset(start(), poison, kSize);
  used_ = 0;
  fds_.clear();
  reported_.clear();
}

char* Stage::buffer(size_t size) {
  char* taken = start() + used_ + kGap;
  used_ = align_up(used_ + kGap + size, 16);
  return taken;
}

int Stage::keep(long fd) { return fds_.emplace_back(static_cast<int>(fd)).get(); }

std::string Stage::contents() const {
  return std::string(start(), used_ + kMargin) + std::string(edge(kPageSize), kPageSize);
}

bool Stage::is_mapped(GuestAddr address, size_t size) const {
  const auto guard = GuestRange::sized({sys::word(edge(0))}, kPageSize);
  return address.raw >= kPageSize && !guard.overlaps(GuestRange::sized(address, size));
}

uint64_t Stage::writable_size(GuestRange range) {
  const GuestAddr guard{sys::word(edge(0))};
  if (is_mapped(range.start, range.size())) return range.size();
  return range.start.raw >= kPageSize && range.start < guard ? guard - range.start : 0;
}

bool Stage::read(GuestAddr from, void* to, size_t size) {
  return is_mapped(from, size) && std::memcpy(to, reinterpret_cast<void*>(from.raw), size) != nullptr;
}

bool Stage::write(GuestAddr to, const void* from, size_t size) {
  return is_mapped(to, size) && std::memcpy(reinterpret_cast<void*>(to.raw), from, size) != nullptr;
}

TrialOutcome try_call(const std::function<TrialCall(Stage&)>& stage_call, Repeats repeats) {
  static Stage stage;
  std::set<size_t> changed;
  std::set<size_t> reported;
  long result = 0;
  for (const uint8_t poison : {0xa5, 0x5a}) {
    const Run direct = run_once(stage, stage_call, poison, false);
    const Run redirected = run_once(stage, stage_call, poison, true);
    if (repeats == Repeats::Yes) {
      EXPECT_EQ(direct.result, redirected.result);
      // The padding of the structures that a test passes in varies.
      EXPECT_EQ(direct.changed, redirected.changed);
      const auto agrees = [&](size_t at) { return direct.after[at] == redirected.after[at]; };
      EXPECT_TRUE(std::ranges::all_of(direct.changed, agrees)) << "redirection gave other bytes";
    }
    for (const Run* run : {&direct, &redirected}) {
      changed.insert(run->changed.begin(), run->changed.end());
      reported.insert(run->reported.begin(), run->reported.end());
    }
    result = redirected.result;
  }
  stage.reset(0);
  return {result, reported.size(), reported.size() - changed.size()};
}

}  // namespace skidless::test
