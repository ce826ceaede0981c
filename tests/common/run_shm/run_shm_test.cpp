#include "common/run_shm/run_shm.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

namespace skidless::run_shm {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

struct SharedRunShm {
  explicit SharedRunShm(const Settings& settings = {})
      : fd(std::move(*RunShm::create(settings))), shm(std::move(*RunShm::attach(fd.get()))) {}

  Fd fd;
  RunShm shm;
};

// For a child process, since a hard limit is for good.
[[noreturn]] void check_under_file_size_limit(rlimit limit, void (*check)()) {
  setrlimit(RLIMIT_FSIZE, &limit);
  check();
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

void count_and_get_killed(int fd) {
  auto shm = RunShm::attach(fd);
  const auto mapped = RunShm::map_slot(fd, *shm->take_slot());
  mapped->slot->state = counts::Slot::State::Running;
  mapped->slot->set_name("victim");
  mapped->slot->counter = shm->settings().code_cache.size;
  raise(SIGKILL);
}

TEST(RunShm, KeepsTheCountsOfAKilledProcess) {
  SharedRunShm run({.code_cache = {.size = 42}});
  ASSERT_TRUE(run.shm.take_slot());  // one that is never used is not a thread
  EXPECT_EXIT(count_and_get_killed(run.fd.get()), testing::KilledBySignal(SIGKILL), "");
  const auto threads = run.shm.read_threads(run.fd.get());
  ASSERT_EQ(threads->size(), 1U);
  EXPECT_EQ(threads->front().name, "victim");
  EXPECT_EQ(threads->front().state, counts::Slot::State::Running);
  EXPECT_EQ(threads->front().counts[counts::Event::Instructions], 42U);
}

TEST(RunShm, RefusesMemoryOfAnotherLayout) {
  const Fd other(memfd_create("other", 0));
  ASSERT_EQ(ftruncate(other.get(), kMiB), 0);
  const auto shm = RunShm::attach(other.get());
  ASSERT_FALSE(shm);
  EXPECT_THAT(shm.error().cause, testing::HasSubstr("different builds"));
}

TEST(RunShm, ReusesSlotsUnlessEachThreadNeedsItsOwn) {
  for (const bool slot_per_thread : {false, true}) {
    SharedRunShm run({.slot_per_thread = slot_per_thread});
    const SlotIndex first = *run.shm.take_slot();
    run.shm.give_back(first);
    EXPECT_EQ(run.shm.take_slot() != first, slot_per_thread);
    EXPECT_NE(run.shm.take_slot(), first);
  }
}

TEST(RunShm, NeverGivesOneSlotToTwoThreads) {
  SharedRunShm run;
  std::array<std::atomic<bool>, 1024> in_use{};
  std::atomic<int> clashes = 0;
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 100'000; i++) {
        const std::array held{*run.shm.take_slot(), *run.shm.take_slot()};
        for (const SlotIndex index : held) clashes += in_use.at(index).exchange(true) ? 1 : 0;
        for (const SlotIndex index : held) {
          in_use.at(index) = false;
          run.shm.give_back(index);
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(clashes, 0);
}

void take_all_slots() {
  SharedRunShm run;
  std::optional<SlotIndex> last;
  while (const auto index = run.shm.take_slot()) last = index;
  ASSERT_TRUE(last);
  EXPECT_LT(*last, kMiB / sizeof(counts::Slot));
  RunShm::map_slot(run.fd.get(), *last)->slot->state = counts::Slot::State::Ended;
  EXPECT_EQ(run.shm.read_threads(run.fd.get())->size(), 1U);
}

TEST(RunShm, FitsUnderAFileSizeLimitAndThenRunsOutOfSlots) {
  EXPECT_EXIT(check_under_file_size_limit({kMiB, kMiB}, take_all_slots), testing::ExitedWithCode(0), "");
}

TEST(RunShm, FailsUnderATinyFileSizeLimitUnlessThatIsSoft) {
  const auto fails = [] { EXPECT_FALSE(RunShm::create({})); };
  const auto works = [] { EXPECT_TRUE(RunShm::create({.tool_memory_size = kMiB})); };
  EXPECT_EXIT(check_under_file_size_limit({kPageSize, kPageSize}, fails), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(check_under_file_size_limit({kPageSize, RLIM_INFINITY}, works), testing::ExitedWithCode(0), "");
}

TEST(RunShm, CountsRepeatedNotesAndDropsRetractedOnes) {
  SharedRunShm run;
  run.shm.add_note(NoteKind::Uncounted, "su", "setuid");
  run.shm.add_note(NoteKind::Uncounted, "su", "setuid");
  run.shm.add_note(NoteKind::Failed, "su", "setuid");
  run.shm.retract_note(run.shm.add_note(NoteKind::Uncounted, "old", "32-bit"));
  EXPECT_THAT(run.shm.read_notes(), ElementsAre(FieldsAre(NoteKind::Uncounted, "su", "setuid", 2),
                                                FieldsAre(NoteKind::Failed, "su", "setuid", 1)));
}

TEST(RunShm, LosesNoNoteWhenItsListIsFull) {
  SharedRunShm run;
  for (int i = 0; i < 1000; i++)
    run.shm.add_note(NoteKind::Refused, std::to_string(i), std::string(999, 'x'));
  run.shm.retract_note(run.shm.add_note(NoteKind::Refused, "retracted", ""));
  run.shm.add_note(NoteKind::Failed, "last", "");
  const std::vector<Note> notes = run.shm.read_notes();
  uint32_t total = 0;
  for (const Note& note : notes) total += note.times;
  EXPECT_EQ(total, 1001U);
  EXPECT_EQ(notes.back().kind, NoteKind::Failed);
}

}  // namespace
}  // namespace skidless::run_shm
