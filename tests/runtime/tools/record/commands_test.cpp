// What record and trace say, and where they put things.
#include <fcntl.h>
#include <sys/mman.h>

#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

using Commands = RecordTest;

TEST_F(Commands, TheNewestTraceIsTheDefault) {
  const RunOptions options{.environment = Argv{"XDG_DATA_HOME=" + (dir / "data"), "PATH=/usr/bin:/bin"}};
  EXPECT_THAT(run(skidless({"replay"}), options).err, HasSubstr("there is no trace"));
  for (const char* word : {"one", "two"}) run(skidless({"record", "echo", word}), options);
  const Outcome recorded = run(skidless({"record", "--", "/bin/echo", "three"}), options);
  EXPECT_EQ(recorded.err, "skidless: the trace is in " + (dir / "data/skidless/echo-2\n"));
  EXPECT_EQ(run(skidless({"replay"}), options).out, "three\n");
  EXPECT_THAT(run(skidless({"trace", "info"}), options).out, HasSubstr("/bin/echo three"));
}

TEST_F(Commands, NothingIsOverwritten) {
  record({"echo", "first"});
  const Outcome second = record({"touch", "ran"});
  EXPECT_EQ(second.exit_status, 125);
  EXPECT_THAT(second.err, HasSubstr("exists"));
  EXPECT_FALSE(fs::exists(dir / "ran"));
  EXPECT_EQ(replay().out, "first\n");
}

TEST_F(Commands, OnlyTheOwnerCanRead) {
  run(shell(R"(umask 0; "$@")", recording(shell("true | /bin/true"))));
  EXPECT_EQ(fs::status(trace).permissions(), fs::perms::owner_all);
  for (const auto& entry : fs::recursive_directory_iterator(trace))
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
}

TEST_F(Commands, AProgramThatCannotStartLeavesNoTrace) {
  EXPECT_EQ(record({"no-such-program"}).exit_status, 127);
  EXPECT_EQ(record({dir.write("plain", "text")}).exit_status, 126);
  EXPECT_EQ(record({dir.assemble("old", "mov $1, %eax; int $0x80", "-m32")}).exit_status, 125);
  EXPECT_EQ(record({"true"}, {"--cpu", "z80"}).exit_status, 125);
  EXPECT_EQ(record({"true"}, {"--chaos", "-1"}).exit_status, 125);
  EXPECT_FALSE(fs::exists(trace));
}

TEST_F(Commands, WhatIsUndescribedIsRefusedByName) {
  const std::string program = dir.compile("odd", R"(
      #include <errno.h>
      #include <stdio.h>
      #include <sys/ioctl.h>
      #include <unistd.h>
      int main() {
        printf("%d ", syscall(500) == -1 && errno == ENOSYS);
        printf("%d\n", ioctl(0, 0x7a7a, 0) == -1 && errno == ENOTTY);
      })");
  const Outcome recorded = record({program});
  EXPECT_EQ(recorded.out, "1 1\n");
  EXPECT_THAT(recorded.err, testing::AllOf(HasSubstr("500"), HasSubstr("ioctl 0x7a7a")));
  EXPECT_EQ(replay().out, recorded.out);
  EXPECT_EQ(info().at("warnings").size(), 2);
}

TEST_F(Commands, WhatStaysOutOfIoUringIsRefusedByName) {
  const Outcome recorded = record({compile("behind_the_back"), "ring_refusals"});
  if (recorded.exit_status == 77) GTEST_SKIP() << "the kernel forbids io_uring";
  EXPECT_EQ(recorded.out, "ok\n") << recorded.err;
  for (const char* name : {"setup flags 0x400", "IORING_OP_MADVISE", "IOSQE_BUFFER_SELECT", "a mapped file"})
    EXPECT_THAT(recorded.err, HasSubstr(name));
  EXPECT_EQ(replay().out, recorded.out);
}

TEST_F(Commands, AnUnrecordedWriterGetsAWarning) {
  const std::string shared = dir.write("shared", std::string(4096, 'x'));
  const Fd file(open(shared.c_str(), O_RDWR | O_CLOEXEC));
  void* memory = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  const std::string program = dir.compile("viewer", R"(
      #include <fcntl.h>
      #include <sys/mman.h>
      int main() { return *(char*)mmap(0, 4096, PROT_READ, MAP_SHARED, open("shared", O_RDONLY), 0); })");
  const Outcome recorded = record({program});
  munmap(memory, 4096);
  EXPECT_THAT(recorded.err, HasSubstr("unrecorded writer: " + shared));
  EXPECT_EQ(replay().exit_status, 'x');
}

TEST_F(Commands, AFileIsStoredOnceAndOutputNotAtAll) {
  record(shell("/bin/true"));
  const json once = info();
  fs::remove_all(trace);
  record(shell("/bin/true; /bin/true; /bin/true"));
  EXPECT_EQ(info().at("file_bytes"), once.at("file_bytes"));

  EXPECT_GT(expect_replays({"seq", "1000000"}).out.size(), 6'000'000);
  EXPECT_LT(info().at("event_bytes"), 100'000);
}

TEST_F(Commands, EventsListsCallsWithPositions) {
  record(shell("cat 'no\nsuch' 2>/dev/null; exit 3"));
  const std::string listing = run(skidless({"trace", "events", trace})).out;
  EXPECT_THAT(listing, testing::ContainsRegex(R"(openat\(AT_FDCWD, "no\\x0asuch".* = -1 ENOENT)"));
  EXPECT_THAT(listing, testing::EndsWith("exit_group(3) = ? +++ exit status 3 +++\n"));

  const json events = json::parse(run(skidless({"trace", "events", "--json", trace})).out).at("events");
  EXPECT_EQ(events.size(), info().at("events"));
  EXPECT_EQ(events.front().at("position"), "0:0");
  for (size_t i = 0; i < events.size(); i++) EXPECT_EQ(events[i].at("sequence"), i);
}

TEST_F(Commands, InfoCountsWhatStatCounts) {
  const std::string program =
      dir.assemble("loop", "mov $1000, %ecx; 1: loop 1b; mov $60, %eax; xor %edi, %edi; syscall");
  record({program});
  EXPECT_EQ(info().at("instructions"), 1004);
  EXPECT_EQ(info().at("ending").at("exit_status"), 0);
  EXPECT_EQ(json::parse(run(skidless({"trace", "verify", "--json", trace})).out).at("ok"), true);
  const Outcome no_trace = run(skidless({"trace", "verify", "--json", dir.path()}));
  EXPECT_EQ(no_trace.exit_status, 125);
  EXPECT_EQ(json::parse(no_trace.out).at("ok"), false);
  EXPECT_EQ(run(skidless({"trace", "dump", trace})).exit_status, 125);
}

// These were recorded by the release that began each format. They are never recorded again.
TEST_F(Commands, AStoredTraceOfFormat1Replays) {
  const std::string stored = source_path("tests/runtime/tools/record/stored/format-1");
  EXPECT_EQ(run(skidless({"trace", "verify", stored})).exit_status, 0);
  const Outcome replayed = run(skidless({"replay", stored}));
  EXPECT_EQ(replayed, (Outcome{7, 0, read_file(stored + ".out"), "to stderr\n"}));
}

// It was recorded with --keep-last, has two epochs, and is packed.
TEST_F(Commands, AStoredTraceOfFormat2Replays) {
  const std::string stored = source_path("tests/runtime/tools/record/stored/format-2");
  EXPECT_EQ(run(skidless({"trace", "verify", stored + ".tar.zst"})).exit_status, 0);
  const Outcome replayed = run(skidless({"replay", stored + ".tar.zst"}));
  EXPECT_EQ(replayed, (Outcome{7, 0, read_file(stored + ".out"), "to stderr\n"}));
}

TEST_F(Commands, StoredTracesCanBeDebugged) {
  for (const std::string name : {"format-1", "format-2.tar.zst"}) {
    const Outcome debugged =
        run(skidless({"debug", source_path("tests/runtime/tools/record/stored/" + name), "--at", "end", "--",
                      "-batch", "-ex", "reverse-stepi", "-ex", "stepi", "-ex", "p $rdi"}));
    EXPECT_THAT(debugged.out, HasSubstr("$1 = 7")) << name << debugged.err;
  }
}

}  // namespace
}  // namespace skidless::test
