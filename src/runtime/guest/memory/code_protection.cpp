#include "runtime/guest/memory/code_protection.h"

#include <sys/mman.h>

#include <csignal>

namespace skidless::guest {
namespace {

constexpr int kWritableCode = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr uint64_t kWriteAccess = 2;
// Running so many with comparisons costs about as much as translating a page again.
constexpr uint64_t kMinInstructions = 1'000'000;
// A page must run twice as long after each write, so one that holds data soon stays as it is.
constexpr uint8_t kMaxWrites = 24;
// Each run of protected pages takes two of the mappings that the kernel allows.
constexpr size_t kMaxRuns = 1024;

GuestRange page_of(GuestAddr address) { return GuestRange::sized(address.page_down(), kPageSize); }

}  // namespace

void CodeProtection::add(GuestRange range) {
  if (has_given_up_) return;
  const Lock lock(mutex_);
  candidates_.set(range, {});
  for (const auto& pinned : pinned_.within(range)) candidates_.erase(pinned.range);
  cache_.set_protector(this);
}

bool CodeProtection::is_candidate(GuestRange range) {
  if (!is_active()) return false;
  const Lock lock(mutex_);
  return !candidates_.within(range).empty();
}

void CodeProtection::remove(GuestRange range) {
  if (!is_candidate(range)) return;
  lift(range);
  const Lock lock(mutex_);
  candidates_.erase(range);
}

void CodeProtection::forget_pins(GuestRange range) { pinned_.erase(range); }

void CodeProtection::lift_all() { lift(layout::kEverywhere); }

void CodeProtection::pin(GuestRange range) {
  if (range.start >= layout::kUserEnd) return;
  range = {range.start.page_down(),
           (range.start + std::min(range.size(), layout::kUserEnd - range.start)).page_up()};
  if (!is_candidate(range)) return;
  const Lock lock(changing_);
  remove(range);
  pinned_.set(range, {});
}

void CodeProtection::give_up() {
  const Lock lock(changing_);
  has_given_up_ = true;
  remove(layout::kEverywhere);
}

bool CodeProtection::note_sample(GuestAddr pc, uint64_t instructions) {
  const Lock lock(mutex_);
  if (candidates_.find(pc) == nullptr) return false;
  Page& page = pages_[pc.page_down().raw];
  const uint64_t needed = kMinInstructions << page.writes;
  const uint64_t before = std::exchange(page.instructions, page.instructions + instructions);
  return before < needed && page.instructions >= needed;
}

// No thread may be present, since one that has just made a call has yet to store its return address.
void CodeProtection::protect(GuestAddr pc) {
  const GuestRange page = page_of(pc);
  const Lock lock(changing_);
  if (!is_candidate(page) || areas_.write_protected(layout::kEverywhere).size() >= kMaxRuns ||
      !shm_.choose(run_shm::CodeWrites::Protected))
    return;
  const bool has_tried = cache_.try_to_change(page, [&] {
    if (sys::call(SYS_mprotect, page.start, kPageSize, kWritableCode & ~PROT_WRITE) == 0)
      areas_.set_write_protected(page, true);
  });
  const Lock own(mutex_);
  if (!has_tried) pages_[page.start.raw].instructions = 0;
}

// A thread that is in the old code must have left it before anyone can write.
bool CodeProtection::lift(GuestRange range) {
  const std::vector<GuestRange> runs = areas_.write_protected(range);
  if (runs.empty()) return false;
  for (const GuestRange run : runs) {
    areas_.set_write_protected(run, false);
    cache_.invalidate(run);
  }
  cache_.wait_for_threads_to_leave();
  const Lock lock(mutex_);
  for (const GuestRange run : runs) {
    sys::call(SYS_mprotect, run.start, run.size(), kWritableCode);
    for (GuestAddr at = run.start; at < run.end; at = at + kPageSize) {
      Page& page = pages_[at.raw];
      page = {.writes = std::min<uint8_t>(page.writes + 1, kMaxWrites)};
    }
  }
  return true;
}

// Another thread may have lifted the protection since the fault, so the area alone says whose fault it is.
bool CodeProtection::lift_for(const x86::Fault& fault) {
  if (!is_active() || fault.signal != SIGSEGV || fault.code != SEGV_ACCERR ||
      (fault.error_code & kWriteAccess) == 0)
    return false;
  const GuestRange page = page_of(fault.address);
  const Lock lock(changing_);
  const auto area = areas_.find(page.start);
  if (!area || (area->value.protection & PROT_WRITE) == 0) return false;
  return lift(page) || sys::call(SYS_mprotect, page.start, kPageSize, area->value.protection) == 0;
}

}  // namespace skidless::guest
