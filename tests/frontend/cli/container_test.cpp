// A restricted container, made of a seccomp filter and mounts, changes no count.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

namespace fs = std::filesystem;

constexpr int kCannotConfine = 99;

// Those that skidless promises to do without, and others that container engines forbid.
constexpr std::array kForbidden{SYS_ptrace,
                                SYS_perf_event_open,
                                SYS_personality,
                                SYS_process_vm_readv,
                                SYS_process_vm_writev,
                                SYS_kcmp,
                                SYS_pidfd_getfd,
                                SYS_userfaultfd,
                                SYS_bpf,
                                SYS_unshare,
                                SYS_setns,
                                SYS_mount,
                                SYS_io_uring_setup};

bool forbid_calls() {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  const auto forbid = [&](uint32_t number, uint32_t error) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
  };
  for (const int number : kForbidden) forbid(number, EPERM);
  forbid(SYS_clone3, ENOSYS);
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

bool write_setting(const char* path, const std::string& text) {
  return (std::ofstream(path) << text << std::flush).good();
}

bool enter_mount_namespace() {
  if (unshare(CLONE_NEWNS) == 0) return true;
  const std::string user = fmt::format("{0} {0} 1", geteuid());
  const std::string group = fmt::format("{0} {0} 1", getegid());
  return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", user) && write_setting("/proc/self/gid_map", group);
}

// Only `volume` and /dev/shm can be written to afterwards.
bool make_root_read_only(const std::string& volume, const char* shm_options) {
  mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
  mount_attr writable{.attr_clr = MOUNT_ATTR_RDONLY};
  return enter_mount_namespace() &&
         mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only) == 0 &&
         mount(volume.c_str(), volume.c_str(), nullptr, MS_BIND, nullptr) == 0 &&
         mount_setattr(AT_FDCWD, volume.c_str(), 0, &writable, sizeof writable) == 0 &&
         mount("shm", "/dev/shm", "tmpfs", MS_NOEXEC | MS_NOSUID | MS_NODEV, shm_options) == 0 &&
         chdir(volume.c_str()) == 0;
}

// It forks and execs, with no race that could change a count.
constexpr const char* kWorker = R"(
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char** argv) {
  unsigned sum = 0;
  for (volatile unsigned i = 0; i < 300000; i++) sum += i * argc;
  if (argc == 1 && fork() == 0) execl(argv[0], argv[0], "child", NULL);
  if (argc == 1) wait(NULL);
  printf("%u\n", sum);
})";

constexpr const char* kPerfClient = R"(
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) {
  struct perf_event_attr attr = {.size = sizeof attr, .config = PERF_COUNT_HW_INSTRUCTIONS, .exclude_kernel = 1};
  long count, fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
  for (volatile int i = 0; i < 100000; i++) {}
  if (read(fd, &count, sizeof count) != sizeof count) return 1;
  printf("%ld\n", count);
})";

struct Restriction {
  const char* name;
  const char* shm_options;  // null for the filter alone, which needs no namespace
  bool has_room;            // for the files that describe the PMU
};

class Container : public testing::TestWithParam<Restriction> {
 protected:
  void SetUp() override {
    fs::create_directory(volume);
    if (GetParam().shm_options != nullptr && inside({"true"}).exit_status == kCannotConfine)
      GTEST_SKIP() << "it needs a mount namespace";
  }

  RunOptions options() const {
    return {.directory = volume, .environment = Argv{"PATH=/usr/bin:/bin", "HOME=" + dir.path()}};
  }
  Outcome outside(const Argv& command) const { return run(command, options()); }
  Outcome inside(const Argv& command) const {
    RunOptions confined = options();
    confined.prepare = [this] {
      const char* shm_options = GetParam().shm_options;
      if ((shm_options != nullptr && !make_root_read_only(volume, shm_options)) || !forbid_calls())
        _exit(kCannotConfine);
    };
    return run(command, confined);
  }

  TempDir dir;
  const std::string volume = dir / "volume";
};

TEST_P(Container, IsRestricted) {
  EXPECT_THAT(inside({"setarch", "-R", "true"}).err, HasSubstr("not permitted"));
  EXPECT_EQ(inside({dir.compile("client", kPerfClient)}).exit_status, 1);
  EXPECT_EQ(inside({"touch", "file"}).exit_status, 0);
  if (GetParam().shm_options == nullptr) return;
  EXPECT_THAT(inside({"touch", dir / "file"}).err, HasSubstr("Read-only"));
  EXPECT_NE(inside(shell("head -c 2000000 /dev/zero >/dev/shm/file")).exit_status, 0);
}

TEST_P(Container, StatCountsTheSame) {
  const std::string worker = dir.compile("worker", kWorker);
  for (const Argv& mode : {Argv{}, Argv{"--hermetic"}}) {
    const Argv command =
        skidless({"stat", "--json", "-e", "instructions,branches,loads"}) + mode + Argv{worker};
    const Outcome confined = inside(command);
    ASSERT_EQ(confined.exit_status, 0) << confined;
    EXPECT_EQ(confined.out, outside({worker}).out);
    EXPECT_EQ(json::parse(confined.err).at("complete"), true);
    EXPECT_EQ(json::parse(confined.err).at("counts"), json::parse(outside(command).err).at("counts"));
  }
}

TEST_P(Container, RunServesTheSameCount) {
  const Argv command = skidless({"run", dir.compile("client", kPerfClient)});
  const Outcome confined = inside(command);
  ASSERT_EQ(confined.exit_status, 0) << confined;
  EXPECT_GT(std::stoul(confined.out), 100000U);
  EXPECT_EQ(confined.out, outside(command).out);
  EXPECT_EQ(confined.err.find("set TMPDIR") == std::string::npos, GetParam().has_room) << confined;
  EXPECT_THAT(inside(skidless({"run", "perf", "stat", "-x,", "-e", "instructions:u", "true"})).err,
              testing::ContainsRegex("[0-9]{5},,instructions:u"));
}

TEST_P(Container, ProfileTakesTheSameSamples) {
  const Argv command = skidless({"profile", "-c", "1000", "--folded", "-", dir.compile("worker", kWorker)});
  const Outcome confined = inside(command);
  ASSERT_EQ(confined.exit_status, 0) << confined;
  EXPECT_THAT(confined.out, HasSubstr(";main "));
  EXPECT_EQ(confined.out, outside(command).out);
}

TEST_P(Container, RecordsAndReplaysTheSameRun) {
  for (const std::string& program : {dir.compile("worker", kWorker), dir.compile("client", kPerfClient)}) {
    const Outcome recorded = inside(skidless({"record", "-o", "in", program}));
    ASSERT_EQ(recorded.exit_status, 0) << recorded;
    EXPECT_EQ(recorded.out, outside(skidless({"record", "-o", "out", program})).out);
    const auto instructions = [&](const char* trace) {
      return json::parse(inside(skidless({"trace", "info", "--json", trace})).out).at("instructions");
    };
    EXPECT_EQ(instructions("in"), instructions("out"));
    for (const char* trace : {"in", "out"}) {
      EXPECT_EQ(inside(skidless({"replay", trace})), (Outcome{0, 0, recorded.out, ""}));
      fs::remove_all(fs::path(volume) / trace);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Container,
                         testing::Values(Restriction{"FilterAlone", nullptr, true},
                                         Restriction{"SmallShm", "size=1m", true},
                                         Restriction{"TinyShm", "size=4k", false}),
                         [](const auto& instance) { return instance.param.name; });

TEST(TemporaryDirectory, OfAKilledRunGoesWithTheNextAndALiveOneStays) {
  const TempDir dir;
  const RunOptions options{.environment = Argv{"PATH=/usr/bin:/bin", "TMPDIR=" + dir.path()}};
  Process victim(skidless({"run"}) + shell("echo started; exec sleep 1000"), options);
  victim.read_line();
  ASSERT_EQ(run(skidless({"run", "true"}), options).exit_status, 0);
  EXPECT_FALSE(fs::is_empty(dir.path()));

  kill(-victim.pid(), SIGKILL);
  victim.finish();
  ASSERT_EQ(run(skidless({"run", "true"}), options).exit_status, 0);
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

}  // namespace
}  // namespace skidless::test
