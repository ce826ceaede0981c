#include "common/run_shm/run_shm.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

namespace skidless::counts {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

struct SharedLedger {
  explicit SharedLedger(const Settings& settings = {})
      : fd(std::move(*Ledger::create(settings))), ledger(std::move(*Ledger::attach(fd.get()))) {}

  Fd fd;
  Ledger ledger;
};

class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

void count_and_get_killed(int fd) {
  auto ledger = Ledger::attach(fd);
  const auto mapped = Ledger::map_slot(fd, *ledger->take_slot());
  mapped->slot->state = Slot::State::Running;
  mapped->slot->set_name("victim");
  mapped->slot->counter = ledger->settings().code_cache.size;
  raise(SIGKILL);
}

TEST(Ledger, KeepsTheCountsOfAKilledProcess) {
  SharedLedger run({.code_cache = {.size = 42}});
  ASSERT_TRUE(run.ledger.take_slot());  // one that is never used is not a thread
  EXPECT_EXIT(count_and_get_killed(run.fd.get()), testing::KilledBySignal(SIGKILL), "");
  const auto threads = run.ledger.read_threads(run.fd.get());
  ASSERT_EQ(threads->size(), 1U);
  EXPECT_EQ(threads->front().name, "victim");
  EXPECT_EQ(threads->front().state, Slot::State::Running);
  EXPECT_EQ(threads->front().counts[Event::Instructions], 42U);
}

TEST(Ledger, RefusesMemoryOfAnotherLayout) {
  const Fd other(memfd_create("other", 0));
  ASSERT_EQ(ftruncate(other.get(), kMiB), 0);
  const auto ledger = Ledger::attach(other.get());
  ASSERT_FALSE(ledger);
  EXPECT_THAT(ledger.error().cause, testing::HasSubstr("different builds"));
}

TEST(Ledger, ReusesSlotsUnlessEachThreadNeedsItsOwn) {
  for (const bool slot_per_thread : {false, true}) {
    SharedLedger run({.slot_per_thread = slot_per_thread});
    const SlotIndex first = *run.ledger.take_slot();
    run.ledger.give_back(first);
    EXPECT_EQ(run.ledger.take_slot() != first, slot_per_thread);
    EXPECT_NE(run.ledger.take_slot(), first);
  }
}

TEST(Ledger, NeverGivesOneSlotToTwoThreads) {
  SharedLedger run;
  std::array<std::atomic<bool>, 1024> in_use{};
  std::atomic<int> clashes = 0;
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 100'000; i++) {
        const std::array held{*run.ledger.take_slot(), *run.ledger.take_slot()};
        for (const SlotIndex index : held) clashes += in_use.at(index).exchange(true) ? 1 : 0;
        for (const SlotIndex index : held) {
          in_use.at(index) = false;
          run.ledger.give_back(index);
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(clashes, 0);
}

TEST(Ledger, FitsUnderAFileSizeLimitAndThenRunsOutOfSlots) {
  const FileSizeLimit limit(kMiB);
  SharedLedger run;
  std::optional<SlotIndex> last;
  while (const auto index = run.ledger.take_slot()) last = index;
  ASSERT_TRUE(last);
  EXPECT_LT(*last, kMiB / sizeof(Slot));
  Ledger::map_slot(run.fd.get(), *last)->slot->state = Slot::State::Ended;
  EXPECT_EQ(run.ledger.read_threads(run.fd.get())->size(), 1U);
}

TEST(Ledger, FailsUnderATinyFileSizeLimit) {
  const FileSizeLimit limit(kPageSize);
  EXPECT_FALSE(Ledger::create({}));
}

TEST(Ledger, CountsRepeatedNotesAndDropsRetractedOnes) {
  SharedLedger run;
  run.ledger.add_note(NoteKind::Uncounted, "su", "setuid");
  run.ledger.add_note(NoteKind::Uncounted, "su", "setuid");
  run.ledger.add_note(NoteKind::Failed, "su", "setuid");
  run.ledger.retract_note(run.ledger.add_note(NoteKind::Uncounted, "old", "32-bit"));
  EXPECT_THAT(run.ledger.read_notes(), ElementsAre(FieldsAre(NoteKind::Uncounted, "su", "setuid", 2),
                                                   FieldsAre(NoteKind::Failed, "su", "setuid", 1)));
}

TEST(Ledger, LosesNoNoteWhenItsListIsFull) {
  SharedLedger run;
  for (int i = 0; i < 1000; i++)
    run.ledger.add_note(NoteKind::Refused, std::to_string(i), std::string(999, 'x'));
  run.ledger.retract_note(run.ledger.add_note(NoteKind::Refused, "retracted", ""));
  run.ledger.add_note(NoteKind::Failed, "last", "");
  const std::vector<Note> notes = run.ledger.read_notes();
  uint32_t total = 0;
  for (const Note& note : notes) total += note.times;
  EXPECT_EQ(total, 1001U);
  EXPECT_EQ(notes.back().kind, NoteKind::Failed);
}

}  // namespace
}  // namespace skidless::counts
