#include "base/mutex.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace skidless {
namespace {

TEST(Mutex, LetsOneThreadInAtATime) {
  constexpr int kThreads = 4;
  constexpr int kTurns = 500;
  Mutex mutex;
  int turns = 0;
  std::vector<std::thread> threads(kThreads);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < kTurns; i++) {
        const Lock lock(mutex);
        const int seen = turns;
        std::this_thread::sleep_for(std::chrono::microseconds(1));  // invites the others in
        turns = seen + 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(turns, kThreads * kTurns);
}

}  // namespace
}  // namespace skidless
