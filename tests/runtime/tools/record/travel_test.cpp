// Packed traces, the default directory, and the files that traces share.
#include <fstream>

#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

class Travel : public RecordTest {
 protected:
  void SetUp() override { fs::create_directory(dir / "tmp"); }

  Outcome command(const Argv& words) const {
    return run(skidless(words), {.directory = dir.path(),
                                 .environment = Argv{"XDG_DATA_HOME=" + (dir / "data"),
                                                     "TMPDIR=" + (dir / "tmp"), "PATH=/usr/bin:/bin"}});
  }
  fs::path largest_file(const std::string& name) const {
    fs::path largest;
    for (const auto& entry : fs::directory_iterator(dir / ("data/skidless/" + name + "/data"))) {
      if (largest.empty() || entry.file_size() > fs::file_size(largest)) largest = entry.path();
    }
    return largest;
  }
};

TEST_F(Travel, EveryCommandOpensAPackedTrace) {
  const Outcome recorded = record(shell("date +%N | cat; exit 3"));
  ASSERT_EQ(command({"trace", "pack", trace, "-o", "packed"}), (Outcome{0}));
  EXPECT_EQ(fs::status(dir / "packed").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(command({"trace", "pack", trace, "-o", "packed"}).err, HasSubstr("overwrites nothing"));
  fs::remove_all(trace);

  EXPECT_EQ(command({"replay", "packed"}), recorded);
  EXPECT_THAT(command({"trace", "info", "packed"}).out, HasSubstr("exit status 3"));
  EXPECT_EQ(command({"trace", "cut", "packed", "--at", "0:5", "-o", "short"}), (Outcome{0}));
  EXPECT_EQ(command({"replay", "short"}), recorded);
  EXPECT_EQ(command({"profile", "--trace", "packed", "-o", "profile"}).exit_status, 0);
  EXPECT_THAT(command({"debug", "packed", "--", "-batch", "-ex", "set breakpoint pending on", "-ex",
                       "break _exit", "-ex", "continue"})
                  .out,
              HasSubstr("Breakpoint 1"));
  // The unpacked copies go just after their commands.
  EXPECT_EQ(run(shell("until rmdir tmp; do sleep 0.01; done"), {.directory = dir.path()}).exit_status, 0);
}

TEST_F(Travel, TarUnpacksIt) {
  const Outcome recorded = record({"date", "+%N"});
  command({"trace", "pack", trace, "-o", "packed"});
  fs::remove_all(trace);
  run(shell("mkdir trace && tar -C trace --zstd -xf packed"), {.directory = dir.path()});
  EXPECT_EQ(replay(), recorded);
}

TEST_F(Travel, ADamagedPackIsRefused) {
  record({"true"});
  command({"trace", "pack", trace, "-o", "packed"});
  const std::string whole = read_file(dir / "packed");
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  run(shell("tar --zstd -cf other --transform 's,^,data/../../,' -P packed"), {.directory = dir.path()});
  for (const std::string& bytes : {whole.substr(0, whole.size() / 2), whole.substr(0, whole.size() - 1),
                                   flipped, std::string(), std::string("text"), read_file(dir / "other")}) {
    const Outcome outcome = command({"replay", dir.write("bad", bytes)});
    EXPECT_EQ(outcome.exit_status, 125);
    EXPECT_THAT(outcome.err, HasSubstr("cannot unpack the trace"));
  }
}

TEST_F(Travel, ListAndRmManageTheDefaultDirectory) {
  for (const char* word : {"one", "two", "three"}) command({"record", "echo", word});
  fs::remove(dir / "data/skidless/echo-1/data/0.events");
  EXPECT_THAT(command({"trace", "list"}).out,
              testing::ContainsRegex(
                  "echo-0 .* exit status 0 +echo one\necho-1 +unreadable .*\necho-2 .* echo three\n"));
  EXPECT_EQ(command({"replay", "echo-0"}).out, "one\n");

  EXPECT_EQ(command({"trace", "rm", "echo-0", "echo-1"}), (Outcome{0}));
  const json left = json::parse(command({"trace", "list", "--json"}).out).at("traces");
  ASSERT_EQ(left.size(), 1);
  EXPECT_EQ(left[0].at("command"), (Argv{"echo", "three"}));
  EXPECT_EQ(command({"trace", "rm"}).exit_status, 125);
  dir.write("own/data/notes", "mine");
  EXPECT_THAT(command({"trace", "rm", "own"}).err, HasSubstr("not a trace"));
  EXPECT_EQ(read_file(dir / "own/data/notes"), "mine");
}

// A file that has just changed is not shared, and other tests link to libc. So the program is a static one.
TEST_F(Travel, TracesShareTheirLibrariesUntilTheLastIsGone) {
  for (int i = 0; i < 2; i++) command({"record", "busybox", "echo", "text"});
  EXPECT_TRUE(fs::equivalent(largest_file("busybox-0"), largest_file("busybox-1")));

  // Damage does not spread to later traces.
  std::fstream(largest_file("busybox-0"), std::ios::in | std::ios::out) << "damage";
  command({"record", "busybox", "echo", "text"});
  EXPECT_EQ(command({"replay", "busybox-1"}).exit_status, 125);
  EXPECT_EQ(command({"trace", "rm", "busybox-0", "busybox-1"}).exit_status, 0);
  EXPECT_EQ(command({"replay", "busybox-2"}).out, "text\n");

  command({"trace", "rm", "busybox-2"});
  EXPECT_TRUE(fs::is_empty(dir / "data/skidless/.shared"));
}

}  // namespace
}  // namespace skidless::test
