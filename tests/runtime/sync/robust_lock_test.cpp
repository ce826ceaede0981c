#include "runtime/sync/robust_lock.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <future>

#include "base/fd.h"
#include "runtime/guest/liveness_lock.h"

namespace skidless::sync {
namespace {

using namespace std::chrono_literals;
using Outcome = RobustLock::Outcome;

// The parameter is the holder's clone flags.
class HeldLock : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    void* memory =
        mmap(nullptr, sizeof(RobustLock), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    lock = new (memory) RobustLock;
    self = join(1);
    holder = static_cast<int>(sys::call(SYS_clone, GetParam() | SIGCHLD, 0, 0, 0, 0));
    if (holder < 0) GTEST_SKIP() << "this user may not make namespaces";
    if (holder == 0) {
      lock->lock(join(2), {});
      while (true) pause();
    }
    while (!lock->is_held()) usleep(100);
  }
  void TearDown() override {
    if (holder < 0) return;
    kill(holder, SIGKILL);
    waitpid(holder, nullptr, 0);
  }

  Self join(uint32_t serial) const {
    const guest::LivenessLock liveness_lock{serial, guest::own_pid_space()};
    liveness_lock.hold(fd);
    return {{serial, static_cast<int>(sys::call(SYS_gettid))}, liveness_lock.pid_space, &fd};
  }
  std::future<Outcome> start_waiting(const RobustLock::Wait& how) {
    return std::async(std::launch::async, [this, how] { return lock->lock(self, how); });
  }
  void stop_holder() const {
    kill(holder, SIGSTOP);
    waitpid(holder, nullptr, WUNTRACED);
  }

  Fd file{socket(AF_UNIX, SOCK_DGRAM, 0)};
  std::atomic<int> fd = file.get();
  RobustLock* lock = nullptr;
  Self self;
  int holder = -1;
};

// The holder stays a zombie until the test is over.
TEST_P(HeldLock, IsTakenFromTheDeadAndNeverFromTheLiving) {
  auto waiter = start_waiting(RobustLock::kBriefly);
  EXPECT_EQ(waiter.wait_for(100ms), std::future_status::timeout);
  stop_holder();
  EXPECT_EQ(waiter.wait_for(100ms), std::future_status::timeout);
  kill(holder, SIGKILL);
  EXPECT_EQ(waiter.wait_for(3s), std::future_status::ready);
  EXPECT_EQ(waiter.get(), Outcome::TakenFromTheDead);
}

TEST_P(HeldLock, AStoppedHolderIsToldFromADeadOne) {
  stop_holder();
  EXPECT_EQ(lock->lock(self, {.if_stopped = RobustLock::IfStopped::GiveUp}), Outcome::GaveUp);
  EXPECT_EQ(lock->lock(self, {}), Outcome::TakenFromTheStopped);
}

INSTANTIATE_TEST_SUITE_P(Holders, HeldLock, testing::Values(0, CLONE_FILES, CLONE_NEWUSER | CLONE_NEWPID));

}  // namespace
}  // namespace skidless::sync
