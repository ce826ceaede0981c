// Nothing that happens to the directory changes a result.
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <list>
#include <random>

#include "common/saved_code/cache_test.h"

namespace skidless::test {
namespace {

constexpr uid_t kNobody = 65534;

class CacheDirectory : public CacheTest {
 protected:
  json info() const { return json::parse(run(skidless({"cache", "info", "--json"}), in_environment).out); }
  uint64_t bytes_in_directory() const {
    uint64_t bytes = 0;
    for (const auto& file : fs::directory_iterator(directory)) bytes += file.file_size();
    return bytes;
  }
  void expect_same_after(const std::function<void(const fs::path&)>& damage) const {
    ASSERT_EQ(result_of(command), expected);
    ASSERT_FALSE(entries().empty());
    for (const fs::path& entry : entries()) damage(entry);
    EXPECT_EQ(result_of(command), expected);
  }

  const Argv command{"sort", source_path("README.md")};
  const Shown expected = result_without_cache(command);
};

TEST_F(CacheDirectory, AFlippedBitChangesNothing) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 24; round++) {
    expect_same_after([&](const fs::path& entry) {
      std::string bytes = read_file(entry);
      // Every other round hits the header.
      char& byte = bytes[random() % (round % 2 == 0 ? 64 : bytes.size())];
      byte = static_cast<char>(byte ^ 1 << random() % 8);
      std::ofstream(entry) << bytes;
    });
  }
}

TEST_F(CacheDirectory, ADamagedEntryIsReplaced) {
  ASSERT_FALSE(runs_saved_code());
  for (const fs::path& entry : entries()) {
    std::string bytes = read_file(entry);
    std::fill(bytes.begin() + 64, bytes.end(), '\xcc');
    std::ofstream(entry) << bytes;
  }
  EXPECT_FALSE(runs_saved_code());
  EXPECT_TRUE(runs_saved_code());
}

TEST_F(CacheDirectory, WhatIsNoWholeEntryChangesNothing) {
  expect_same_after([](const fs::path& entry) { fs::resize_file(entry, fs::file_size(entry) / 2); });
  expect_same_after([](const fs::path& entry) { fs::resize_file(entry, 0); });
  expect_same_after([](const fs::path& entry) { fs::resize_file(entry, fs::file_size(entry) + 1); });
  expect_same_after([&](const fs::path& entry) { std::ofstream(entry) << read_file(entries().back()); });
  expect_same_after([](const fs::path& entry) { fs::remove(entry), mkfifo(entry.c_str(), 0600); });
  expect_same_after([](const fs::path& entry) { fs::remove(entry), fs::create_symlink("/dev/zero", entry); });
  expect_same_after([](const fs::path& entry) { fs::remove(entry), fs::create_directory(entry); });
}

TEST_F(CacheDirectory, IsPrivate) {
  in_environment.prepare = [] { umask(0); };
  result_of(command);
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
  for (const auto& file : fs::directory_iterator(directory))
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write) << file;
}

TEST_F(CacheDirectory, WhatOthersCanWriteIsNeverRun) {
  runs_saved_code();
  for (const fs::perms open : {fs::perms::group_write, fs::perms::others_write}) {
    ASSERT_TRUE(runs_saved_code());
    for (const fs::path& entry : entries()) fs::permissions(entry, open, fs::perm_options::add);
    EXPECT_FALSE(runs_saved_code());
    fs::permissions(directory, open, fs::perm_options::add);
    EXPECT_FALSE(runs_saved_code());
    EXPECT_EQ(info().at("reason"), "other users can write to it");
    fs::permissions(directory, fs::perms::owner_all);
  }
}

TEST_F(CacheDirectory, WhatAnotherUserOwnsIsNeverRun) {
  runs_saved_code();
  ASSERT_TRUE(runs_saved_code());
  for (const fs::path& entry : entries()) {
    if (geteuid() != 0 || chown(entry.c_str(), kNobody, kNobody) != 0)
      GTEST_SKIP() << "only root can give files away";
  }
  EXPECT_FALSE(runs_saved_code());
  ASSERT_EQ(chown(directory.c_str(), kNobody, kNobody), 0);
  EXPECT_FALSE(runs_saved_code());
  EXPECT_EQ(info().at("enabled"), false);
}

TEST_F(CacheDirectory, ConcurrentWritersAndAClearerChangeNothing) {
  for (int round = 0; round < 4; round++) {
    std::list<Process> writers;
    const auto report_of = [&](size_t writer) { return dir / fmt::format("report{}", writer); };
    while (writers.size() < 6)
      writers.emplace_back(skidless({"stat", "--json", "-o", report_of(writers.size()), "--"}) + command,
                           in_environment);
    EXPECT_EQ(run(skidless({"cache", "clear"}), in_environment).exit_status, 0);
    for (size_t number = 0; Process & writer : writers) {
      EXPECT_EQ(writer.finish(), expected.outcome);
      EXPECT_EQ(json::parse(read_file(report_of(number++))).at("counts"), expected.counts);
    }
  }
}

TEST_F(CacheDirectory, ThatCannotBeMadeChangesNothing) {
  dir.write("caches", "a file in the way");
  EXPECT_EQ(result_of(command), expected);
}

TEST_F(CacheDirectory, ALimitOnFileSizesRaisesNoSignal) {
  expect_as_native(shell("ulimit -f 0; exec sort /dev/null"), in_environment);
}

TEST_F(CacheDirectory, AFullDiskChangesNothingAndKeepsNoFragment) {
  fs::create_directory(dir / "caches");
  const Argv on_small_disk =
      Argv{"unshare", "--map-root-user", "--mount"} +
      shell(R"(mount -t tmpfs -o size=64k none "$XDG_CACHE_HOME" && "$@" && ls -R "$XDG_CACHE_HOME" >&2)");
  if (run(on_small_disk + Argv{"true"}, in_environment).exit_status != 0)
    GTEST_SKIP() << "this user cannot mount a tmpfs";
  run(on_small_disk + counted(command, {"--no-cache"}), in_environment);
  const json counts = report().at("counts");
  const Outcome outcome = run(on_small_disk + counted(command), in_environment);
  EXPECT_EQ(outcome.out, expected.outcome.out);
  EXPECT_EQ(report().at("counts"), counts);
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("usage"), testing::Not(HasSubstr(".partial"))));
}

TEST_F(CacheDirectory, StaysWithinItsBoundAndDropsTheOldest) {
  constexpr uint64_t kBound = 2 << 20;
  set_variable(fmt::format("SKIDLESS_CACHE_SIZE={}", kBound));
  result_of(command);
  const std::vector<fs::path> oldest = entries();
  ASSERT_FALSE(oldest.empty());
  for (const fs::path& entry : oldest)
    fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::hours(1));
  for (const char* events : {"loads", "stores", "calls", "returns", "cycles"}) {
    result_of(command, {"-e", events});
    EXPECT_LE(bytes_in_directory(), kBound);
  }
  EXPECT_FALSE(entries().empty());
  for (const fs::path& entry : oldest) EXPECT_FALSE(fs::exists(entry));
}

TEST_F(CacheDirectory, InfoShowsWhatClearRemoves) {
  EXPECT_EQ(info().at("entries"), 0);
  EXPECT_EQ(run(skidless({"cache", "clear"}), in_environment).exit_status, 0);
  result_of(command);
  EXPECT_EQ(info().at("path"), directory);
  EXPECT_EQ(info().at("entries"), entries().size());
  EXPECT_GE(info().at("bytes"), bytes_in_directory());
  const std::string strangers = dir.write("caches/skidless/notes.txt", "not ours");
  EXPECT_THAT(run(skidless({"cache", "clear"}), in_environment).out, HasSubstr("removed"));
  EXPECT_TRUE(entries().empty());
  EXPECT_TRUE(fs::exists(strangers));
}

TEST_F(CacheDirectory, BadSettingsAreRefused) {
  for (const char* setting : {"SKIDLESS_CACHE=maybe", "SKIDLESS_CACHE_SIZE=lots"}) {
    const Outcome outcome = run(Argv{"env", setting} + counted({"echo", "ran"}));
    EXPECT_EQ(outcome.exit_status, 125);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr("SKIDLESS_CACHE"));
  }
}

}  // namespace
}  // namespace skidless::test
