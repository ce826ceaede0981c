// The kernel says what each call writes.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/abi/table/row.h"
#include "common/abi/trial.h"
#include "support/files.h"

namespace skidless::test {
namespace {

// The call's result, and that exactly `size` bytes were written and reported.
#define EXPECT_WRITES(size, expected, ...)                                              \
  {                                                                                     \
    SCOPED_TRACE(#__VA_ARGS__);                                                         \
    const TrialOutcome outcome = try_call([&](Stage& s) { return call(__VA_ARGS__); }); \
    EXPECT_EQ(outcome.result, expected);                                                \
    EXPECT_EQ(outcome.reported, size);                                                  \
    EXPECT_EQ(outcome.needless, 0);                                                     \
  }

// For a call whose answer varies.
#define EXPECT_FILLS(size, ...)                                                                      \
  {                                                                                                  \
    SCOPED_TRACE(#__VA_ARGS__);                                                                      \
    const TrialOutcome outcome = try_call([&](Stage& s) { return call(__VA_ARGS__); }, Repeats::No); \
    EXPECT_GE(outcome.result, 0);                                                                    \
    EXPECT_EQ(outcome.reported, size);                                                               \
    EXPECT_EQ(outcome.needless, 0);                                                                  \
  }

int pipe_with(Stage& stage, std::string_view data) {
  int ends[2];
  EXPECT_EQ(pipe2(ends, O_NONBLOCK), 0);
  EXPECT_EQ(write(stage.keep(ends[1]), data.data(), data.size()), data.size());
  return stage.keep(ends[0]);
}

int datagrams(Stage& stage, std::initializer_list<std::string_view> messages) {
  int ends[2];
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends), 0);
  const int on = 1;
  setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  const sockaddr name{AF_UNIX, "\0sender"};
  sockaddr own = name;
  const int pid = getpid();
  std::memcpy(&own.sa_data[8], &pid, sizeof pid);
  EXPECT_EQ(bind(stage.keep(ends[1]), &own, sizeof own), 0);
  for (const std::string_view message : messages) send(ends[1], message.data(), message.size(), 0);
  return stage.keep(ends[0]);
}

msghdr header(Stage& s) {
  const std::array<iovec, 2> vectors{{{s.buffer(3), 3}, {s.buffer(50), 50}}};
  return {s.buffer(100), 100, s.put(vectors)->data(), 2, s.buffer(100), 100, -1};
}

int ended_child() {
  const int pid = fork();
  if (pid == 0) _exit(3);
  return pid;
}

// Keeps interrupting whatever waits.
class Interruptions {
 public:
  Interruptions() {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often{{0, 2000}, {0, 2000}};
    setitimer(ITIMER_REAL, &often, nullptr);
  }
  ~Interruptions() { alarm(0); }
};

TEST(SyscallOutputs, DataIsSizedByTheResult) {
  EXPECT_WRITES(5, 5, SYS_read, pipe_with(s, "hello"), s.buffer(100), 100);
  EXPECT_WRITES(5, 5, SYS_read, pipe_with(s, "hello"), s.buffer(3 * kMiB), 3 * kMiB);
  EXPECT_WRITES(0, -EAGAIN, SYS_read, pipe_with(s, ""), s.buffer(100), 100);
  EXPECT_WRITES(0, -EBADF, SYS_read, -1, s.buffer(100), 100);
  EXPECT_WRITES(
      7, 7, SYS_readv, pipe_with(s, "seventy"),
      s.put(std::array<iovec, 4>{{{s.buffer(2), 2}, {nullptr, 0}, {s.buffer(9), 9}, {s.buffer(9), 9}}}), 4);
  EXPECT_WRITES(1, 1, SYS_readlink, "/proc/self/root", s.buffer(100), 100);
  EXPECT_FILLS(33, SYS_getrandom, s.buffer(33), 33, 0);
}

TEST(SyscallOutputs, BadAddressesFailAsTheyDoNatively) {
  EXPECT_WRITES(0, -EFAULT, SYS_read, pipe_with(s, "hello"), s.edge(0), 100);
  EXPECT_WRITES(0, -EFAULT, SYS_read, pipe_with(s, "hello"), nullptr, 100);
  EXPECT_WRITES(0, -EFAULT, SYS_readv, pipe_with(s, "hello"), s.edge(8), 2);
  EXPECT_WRITES(0, -EFAULT, SYS_recvmsg, datagrams(s, {"a"}), s.edge(8), 0);
  EXPECT_WRITES(0, -EFAULT, SYS_poll, s.edge(4), 1, 0);
  EXPECT_WRITES(0, -EINVAL, SYS_readv, pipe_with(s, "hello"), s.buffer(16), 5000);
  // The buffer runs into the fault, but the data does not.
  EXPECT_WRITES(5, 5, SYS_read, pipe_with(s, "hello"), s.edge(5), 100);
  const auto cut_short = try_call([](Stage& s) { return call(SYS_uname, s.edge(200)); }, Repeats::No);
  EXPECT_EQ(cut_short.result, -EFAULT);
  EXPECT_EQ(cut_short.reported, 200);
}

TEST(SyscallOutputs, ARedirectedReadToABadAddressLeavesTheData) {
  Stage stage;
  stage.reset(0);
  const int fd = pipe_with(stage, "hello");
  abi::SyscallOutputs outputs;
  TrialCall made = call(SYS_read, fd, stage.edge(0), 5);
  outputs.prepare(made.number, made.args, stage, true);
  EXPECT_EQ(outputs.finish(sys::invoke(made.number, made.args), stage), -EFAULT);
  EXPECT_EQ(read(fd, stage.buffer(9), 9), 5);
}

TEST(SyscallOutputs, WhatAnotherThreadWritesDuringAWaitStays) {
  Stage stage;
  stage.reset(0);
  auto* entry = stage.put(pollfd{pipe_with(stage, "x"), POLLIN, 0});
  abi::SyscallOutputs outputs;
  TrialCall made = call(SYS_poll, entry, 1, 0);
  outputs.prepare(made.number, made.args, stage, true);
  const long result = sys::invoke(made.number, made.args);
  entry->fd = -1;
  EXPECT_EQ(outputs.finish(result, stage), 1);
  EXPECT_EQ(entry->fd, -1);
  EXPECT_EQ(entry->revents, POLLIN);
}

TEST(SyscallOutputs, ACallThatNeverStartedWritesNothing) {
  Stage stage;
  stage.reset(1);
  abi::SyscallOutputs outputs;
  for (const long result : {-512, -513}) {
    TrialCall made = call(SYS_wait4, -1, stage.buffer(4), 0, stage.buffer(144));
    outputs.prepare(made.number, made.args, stage, true);
    EXPECT_EQ(outputs.finish(result, stage), result);
  }
  EXPECT_TRUE(stage.reported().empty());
}

TEST(SyscallOutputs, StructuresHaveTheKernelsSizes) {
  EXPECT_FILLS(144, SYS_stat, "/", s.buffer(144));
  EXPECT_FILLS(256, SYS_statx, AT_FDCWD, "/", 0, 0xfff, s.buffer(256));
  EXPECT_FILLS(120, SYS_statfs, "/", s.buffer(120));
  EXPECT_FILLS(390, SYS_uname, s.buffer(390));
  EXPECT_FILLS(112, SYS_sysinfo, s.buffer(112));
  EXPECT_FILLS(144, SYS_getrusage, RUSAGE_SELF, s.buffer(144));
  EXPECT_FILLS(32, SYS_times, s.buffer(32));
  EXPECT_FILLS(16, SYS_prlimit64, 0, RLIMIT_STACK, nullptr, s.buffer(16));
  EXPECT_FILLS(24, SYS_gettimeofday, s.buffer(16), s.buffer(8));
  EXPECT_FILLS(16, SYS_clock_gettime, CLOCK_MONOTONIC, s.buffer(16));
  EXPECT_FILLS(32, SYS_getitimer, ITIMER_REAL, s.buffer(32));
  EXPECT_FILLS(32, SYS_rt_sigaction, SIGUSR1, nullptr, s.buffer(32), 8);
  EXPECT_FILLS(8, SYS_rt_sigprocmask, SIG_BLOCK, nullptr, s.buffer(8), 8);
  EXPECT_FILLS(8, SYS_rt_sigpending, s.buffer(8), 8);
  EXPECT_FILLS(24, SYS_sigaltstack, nullptr, s.buffer(24));
  EXPECT_FILLS(12, SYS_getresuid, s.buffer(4), s.buffer(4), s.buffer(4));
  EXPECT_FILLS(8, SYS_getcpu, s.buffer(4), s.buffer(4));
  EXPECT_FILLS(16, SYS_get_robust_list, 0, s.buffer(8), s.buffer(8));
  EXPECT_FILLS(16, SYS_prctl, PR_GET_NAME, s.buffer(16));
  EXPECT_FILLS(8, SYS_fcntl, pipe_with(s, ""), F_GETOWN_EX, s.buffer(8));
  EXPECT_FILLS(3, SYS_mincore, s.start(), 2 * kPageSize + 1, s.buffer(3));
}

TEST(SyscallOutputs, ChildrenAreReportedOnlyIfThereIsOne) {
  EXPECT_FILLS(148, SYS_wait4, ended_child(), s.buffer(4), 0, s.buffer(144));
  EXPECT_WRITES(0, -ECHILD, SYS_wait4, -1, s.buffer(4), WNOHANG, s.buffer(144));
  const auto waitid = [](const auto& child) {
    return try_call(
        [&](Stage& s) { return call(SYS_waitid, P_PID, child(), s.buffer(128), WEXITED, nullptr); },
        Repeats::No);
  };
  EXPECT_EQ(waitid(ended_child).reported, 28);
  const TrialOutcome failed = waitid(getpid);
  EXPECT_EQ(failed.result, -ECHILD);
  EXPECT_EQ(failed.reported, 28);
}

TEST(SyscallOutputs, FailingCallsWriteToo) {
  const auto version = try_call([](Stage& s) { return call(SYS_capget, s.put(uint64_t{0}), s.buffer(24)); });
  EXPECT_EQ(version.result, -EINVAL);
  EXPECT_EQ(version.reported, 4);

  const Interruptions interruptions;
  const auto interrupted = [](const auto& stage_call) {
    const TrialOutcome outcome = try_call(stage_call, Repeats::No);
    EXPECT_EQ(outcome.result, -EINTR);
    return outcome.reported;
  };
  const timespec long_time{1000, 0};
  EXPECT_EQ(interrupted([&](Stage& s) { return call(SYS_nanosleep, &long_time, s.buffer(16)); }), 16);
  EXPECT_GT(interrupted([&](Stage& s) { return call(SYS_select, 0, 0, 0, 0, s.put(long_time)); }), 0);
  EXPECT_EQ(interrupted([&](Stage& s) {
              return call(SYS_poll, s.put(pollfd{pipe_with(s, ""), POLLIN, -1}), 1, -1);
            }),
            2);
}

TEST(SyscallOutputs, ReadinessIsReportedWhereItChanged) {
  EXPECT_WRITES(2, 1, SYS_poll, s.put(pollfd{pipe_with(s, "x"), POLLIN, -1}), 1, 0);
  // The kernel looks at no more descriptors than the process has room for.
  const auto selected = try_call([](Stage& s) {
    auto* set = static_cast<fd_set*>(std::memset(s.edge(kPageSize), 0, kPageSize));
    FD_SET(pipe_with(s, "x"), set);
    FD_SET(pipe_with(s, ""), set);
    return call(SYS_select, 1 << 20, set, 0, 0, s.put(timeval{}));
  });
  EXPECT_EQ(selected.result, 1);
  EXPECT_EQ(selected.reported, 1);
  const auto watching = [](Stage& s) {
    const int epoll = s.keep(epoll_create1(0));
    epoll_event event{EPOLLIN, {.u64 = 7}};
    for (const char* data : {"x", "", "y"}) epoll_ctl(epoll, EPOLL_CTL_ADD, pipe_with(s, data), &event);
    return epoll;
  };
  EXPECT_WRITES(24, 2, SYS_epoll_wait, watching(s), s.buffer(120), 10, 0);
}

TEST(SyscallOutputs, MessagesHaveNamesDataAndControl) {
  const auto one =
      try_call([](Stage& s) { return call(SYS_recvmsg, datagrams(s, {"message"}), s.put(header(s)), 0); });
  EXPECT_EQ(one.result, 7);
  constexpr size_t kEach = sizeof(sockaddr) + CMSG_SPACE(sizeof(ucred)) + 16;
  EXPECT_EQ(one.reported, kEach + 7);

  const auto several = try_call([](Stage& s) {
    const std::array<mmsghdr, 3> headers{{{header(s)}, {header(s)}, {header(s)}}};
    return call(SYS_recvmmsg, datagrams(s, {"ab", "message"}), s.put(headers), 3, 0, nullptr);
  });
  EXPECT_EQ(several.result, 2);
  EXPECT_EQ(several.reported, 2 * (kEach + 4) + 9);

  // The name and the data are both cut short, and the call tells their whole lengths.
  const auto cut = try_call([](Stage& s) {
    return call(SYS_recvfrom, datagrams(s, {"message"}), s.buffer(4), 4, MSG_TRUNC, s.buffer(6), s.put(6));
  });
  EXPECT_EQ(cut.result, 7);
  EXPECT_EQ(cut.reported, 4 + 6 + 1);

  EXPECT_WRITES(1, 1, SYS_sendmmsg, datagrams(s, {}),
                s.put(mmsghdr{{.msg_iov = s.put(iovec{s.buffer(5), 5}), .msg_iovlen = 1}}), 1, 0);
  EXPECT_WRITES(5, 0, SYS_getsockopt, datagrams(s, {}), SOL_SOCKET, SO_TYPE, s.buffer(64), s.put(64));
}

TEST(SyscallOutputs, SystemVObjects) {
  const int set = semget(IPC_PRIVATE, 5, 0600);
  const int queue = msgget(IPC_PRIVATE, 0600);
  const int segment = shmget(IPC_PRIVATE, kPageSize, 0600);
  if (set < 0 || queue < 0 || segment < 0) GTEST_SKIP() << "this kernel has no System V IPC";
  EXPECT_WRITES(10, 0, SYS_semctl, set, 0, GETALL, s.buffer(10));
  EXPECT_FILLS(104, SYS_semctl, set, 0, IPC_STAT, s.buffer(104));
  EXPECT_FILLS(40, SYS_semctl, set, 0, IPC_INFO, s.buffer(40));
  EXPECT_FILLS(120, SYS_msgctl, queue, IPC_STAT, s.buffer(120));
  EXPECT_FILLS(32, SYS_msgctl, queue, IPC_INFO, s.buffer(32));
  EXPECT_FILLS(112, SYS_shmctl, segment, IPC_STAT, s.buffer(112));
  EXPECT_FILLS(72, SYS_shmctl, segment, IPC_INFO, s.buffer(72));
  EXPECT_FILLS(48, SYS_shmctl, segment, SHM_INFO, s.buffer(48));
  const auto with_message = [&] {
    const long message[] = {1, 0x636261};
    msgsnd(queue, message, 3, 0);
    return queue;
  };
  EXPECT_WRITES(11, 3, SYS_msgrcv, with_message(), s.buffer(108), 100, 0, 0);
  semctl(set, 0, IPC_RMID);
  msgctl(queue, IPC_RMID, nullptr);
  shmctl(segment, IPC_RMID, nullptr);
}

TEST(SyscallOutputs, OutputsOfUnusualShape) {
  const TempDir dir;
  const std::string file = dir.write("a", "contents");
  const auto opened = [](Stage& s, const std::string& path) { return s.keep(open(path.c_str(), O_RDONLY)); };
  const auto listed =
      try_call([&](Stage& s) { return call(SYS_getdents64, opened(s, dir.path()), s.buffer(999), 999); });
  EXPECT_EQ(listed.reported, listed.result);

  const auto interfaces = try_call([](Stage& s) {
    return call(SYS_ioctl, s.keep(socket(AF_INET, SOCK_DGRAM, 0)), SIOCGIFCONF,
                s.put(ifconf{4000, {s.buffer(4000)}}));
  });
  EXPECT_EQ(interfaces.result, 0);
  EXPECT_EQ(interfaces.reported % sizeof(ifreq), 4);

  // Not every file system has these two.
  try_call(
      [&](Stage& s) {
        auto* map = s.put(fiemap{.fm_length = UINT64_MAX, .fm_extent_count = 2});
        s.buffer(2 * sizeof(fiemap_extent));
        return call(SYS_ioctl, opened(s, file), FS_IOC_FIEMAP, map);
      },
      Repeats::No);
  try_call([&](Stage& s) {
    int* mount = s.put(-1);
    return call(SYS_name_to_handle_at, AT_FDCWD, file.c_str(), s.put(MAX_HANDLE_SZ), mount, 0);
  });

  EXPECT_WRITES(1, 0, SYS_futex, s.put(0), FUTEX_WAKE_OP_PRIVATE, 1, 1, s.put(0),
                FUTEX_OP(FUTEX_OP_SET, 9, FUTEX_OP_CMP_EQ, 0));
  EXPECT_WRITES(1, 3, SYS_sendfile, s.keep(open("/dev/null", O_WRONLY)), opened(s, file), s.put(2L), 3);
}

// Every request that only reports something, on each kind of descriptor that a test can make.
TEST(SyscallOutputs, EachIoctlWritesWhatItsRowSays) {
  const TempDir dir;
  const Fd fds[] = {Fd(open("/dev/ptmx", O_RDWR | O_NOCTTY)),
                    Fd(socket(AF_INET, SOCK_STREAM, 0)),
                    Fd(open(dir.write("a", "contents").c_str(), O_RDONLY)),
                    Fd(open("/dev/urandom", O_RDONLY)),
                    Fd(open("/proc/self/ns/user", O_RDONLY)),
                    Fd(open("/proc/self/ns/mnt", O_RDONLY)),
                    Fd(static_cast<int>(sys::call(SYS_pidfd_open, getpid(), 0))),
                    Fd(epoll_create1(0))};
  int answered = 0;
  for (const abi::Row& row : abi::ioctl_rows()) {
    const std::string_view name = row.name;
    const bool names_interface = name.starts_with("SIOCGIF") && row.args[0].shape == abi::Shape::Fixed;
    const bool only_reports =
        row.args[0].shape == abi::Shape::Fixed && row.args[0].extent == abi::Extent::Whole;
    if (!only_reports && !names_interface && !name.ends_with("_GET_INFO")) continue;
    SCOPED_TRACE(name);
    for (const Fd& fd : fds) {
      const TrialOutcome outcome = try_call(
          [&](Stage& s) {
            return call(SYS_ioctl, fd.get(), row.key,
                        names_interface ? static_cast<void*>(s.put(ifreq{{"lo"}})) : s.buffer(256));
          },
          Repeats::No);
      if (only_reports) {
        EXPECT_EQ(outcome.needless, 0);
      }
      answered += outcome.result >= 0 ? 1 : 0;
    }
  }
  EXPECT_GE(answered, 20);
}

}  // namespace
}  // namespace skidless::test
