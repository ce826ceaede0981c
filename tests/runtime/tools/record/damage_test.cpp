// A trace that is not as it was recorded is refused by name, and never replays wrongly.
#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>
#include <random>

#include "common/trace/codec.h"
#include "common/trace/directory.h"
#include "common/trace/stream_reader.h"
#include "common/trace/stream_writer.h"
#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

using trace::Record;

class Damage : public RecordTest {
 protected:
  void SetUp() override {
    // Prints eight random bytes, after it has had them in a register.
    const std::string program = dir.assemble("small", R"(
        sub $8, %rsp; mov %rsp, %rdi; mov $8, %esi; xor %edx, %edx; mov $318, %eax; syscall
        mov (%rsp), %rbx; mov $39, %eax; syscall
        mov $1, %edi; mov %rsp, %rsi; mov $8, %edx; mov $1, %eax; syscall
        mov $231, %eax; xor %edi, %edi; syscall)");
    recorded = record({program});
    ASSERT_EQ(recorded.out.size(), 8);
    fs::copy(trace, pristine, fs::copy_options::recursive);
  }

  void restore() const {
    fs::remove_all(trace);
    fs::copy(pristine, trace, fs::copy_options::recursive);
  }
  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(trace)) {
      if (entry.is_regular_file()) found.push_back(entry.path());
    }
    return found;
  }
  static void overwrite(const fs::path& file, const std::string& bytes) {
    std::ofstream(file, std::ios::binary) << bytes;
  }

  void expect_refused(const std::string& name, const std::string& cause = "") const {
    for (const Argv& command : {Argv{"replay"}, Argv{"trace", "verify"}}) {
      const Outcome outcome = run(skidless(command + Argv{trace}));
      EXPECT_EQ(outcome.exit_status, 125) << name << outcome;
      EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr(name), HasSubstr(cause)));
    }
    restore();
  }

  // Writes the first stream anew, with right checksums, from what `change` makes of each record's bytes.
  void rewrite(const std::function<void(const Record&, std::span<std::byte>)>& change) const {
    auto from = trace::Directory::open(pristine);
    auto to = trace::Directory::open(trace);
    ASSERT_TRUE(from && to);
    auto opened = trace::StreamReader::open(from->data(), 0);
    std::optional<trace::StreamReader>& reader = *opened;
    fs::remove(trace + "/data/0.events");
    const auto file = trace::StreamWriter::create(to->data(), {0});
    trace::StreamWriter writer(trace::StreamFile{0});
    std::vector<std::byte> buffer(trace::kMaxRecordSize);
    for (const Record* record = nullptr; reader && (record = *reader->next()) != nullptr;) {
      const std::span encoded(buffer.data(), trace::encode(*record, buffer.data()));
      change(*record, encoded);
      trace::Bytes bytes = encoded;
      if (Record changed; trace::decode(bytes, changed)) writer.append({to->data(), file->get()}, changed);
    }
    writer.seal({to->data(), file->get()});
    ASSERT_TRUE(to->finish({}));
  }

  Outcome recorded;
  const std::string pristine = dir / "pristine";
};

TEST_F(Damage, AFlippedBitInAnyFile) {
  std::mt19937 random(1);
  ASSERT_EQ(files().size(), 4);
  for (const fs::path& file : files()) {
    for (int round = 0; round < 6; round++) {
      std::string bytes = read_file(file);
      bytes[random() % bytes.size()] ^= 0x10;
      overwrite(file, bytes);
      expect_refused(file.filename());
    }
  }
}

TEST_F(Damage, AnyFileTruncated) {
  for (const fs::path& file : files()) {
    for (const uintmax_t size :
         {uintmax_t{0}, uintmax_t{16}, fs::file_size(file) / 2, fs::file_size(file) - 2}) {
      fs::resize_file(file, size);
      expect_refused(file.filename(), "truncated");
    }
  }
}

TEST_F(Damage, AnyFileMissing) {
  for (const fs::path& file : files()) {
    if (file.filename() == "end.json") continue;
    fs::remove(file);
    expect_refused(file.filename());
  }
  fs::remove(trace + "/end.json");
  const Outcome replayed = replay();
  EXPECT_EQ(replayed.out, recorded.out);
  EXPECT_THAT(replayed.err, HasSubstr("ends early"));
}

TEST_F(Damage, NoNameLeadsOutside) {
  for (const fs::path& file : files()) {
    fs::remove(file);
    fs::create_symlink(pristine / fs::relative(file, trace), file);
    expect_refused(file.filename());
    fs::remove(file);
    mkfifo(file.c_str(), 0600);
    expect_refused(file.filename());
  }
  fs::remove_all(trace + "/data");
  fs::create_directory_symlink(pristine + "/data", trace + "/data");
  expect_refused("data");
}

TEST_F(Damage, ANewerFormat) {
  json manifest = json::parse(read_file(trace + "/trace.json"));
  manifest["format"] = trace::kFormatVersion + 1;
  overwrite(trace + "/trace.json", manifest.dump());
  expect_refused("trace.json", "newer format");
  overwrite(trace + "/trace.json", std::string(1'000'000, '['));
  expect_refused("trace.json");
}

// Under rules 1 this instruction has no event, so the replay finds one too many.
TEST_F(Damage, TheRulesOfTheTraceHoldInItsReplay) {
  const Argv command{
      dir.assemble("limit", "mov %ss, %ecx; lsl %ecx, %edx; mov $60, %eax; xor %edi, %edi; syscall")};
  EXPECT_EQ(expect_replays(command).exit_status, 0);
  trace::Manifest manifest = trace::Directory::open(trace)->manifest();
  manifest.instruction_rules = 1;
  const Fd directory(open(trace.c_str(), O_DIRECTORY | O_CLOEXEC));
  ASSERT_TRUE(trace::write_manifest(directory.get(), trace, manifest));
  EXPECT_THAT(replay().err, HasSubstr("diverges"));
}

TEST_F(Damage, NewerInstructionRules) {
  trace::Manifest manifest = trace::Directory::open(trace)->manifest();
  manifest.instruction_rules++;
  const Fd directory(open(trace.c_str(), O_DIRECTORY | O_CLOEXEC));
  ASSERT_TRUE(trace::write_manifest(directory.get(), trace, manifest));
  const Outcome outcome = replay();
  EXPECT_EQ(outcome.exit_status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("newer format"));
}

TEST_F(Damage, ExtensionsThatThisCpuLacksAreNamed) {
  trace::Manifest manifest = trace::Directory::open(trace)->manifest();
  EXPECT_THAT(manifest.extensions, testing::Contains("sse4_2"));
  manifest.extensions.emplace_back("from_the_future");
  const Fd top(open(trace.c_str(), O_RDONLY));
  ASSERT_TRUE(trace::write_manifest(top.get(), trace, manifest));
  const Outcome outcome = replay();
  EXPECT_EQ(outcome.exit_status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("lacks: from_the_future\n"));
}

TEST_F(Damage, ADivergenceStopsAtTheFirstEventThatDiffers) {
  rewrite([](const Record& record, std::span<std::byte> bytes) {
    const auto* write = std::get_if<trace::Write>(&record);
    if (write != nullptr && write->bytes.size() == 8) bytes.back() ^= std::byte{1};
  });
  const Outcome outcome = replay();
  EXPECT_EQ(outcome.exit_status, 125);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("diverges at position 0:2,"));
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex(
                  "expected call getpid after 8 instructions at pc .*; actual: call getpid after 8"));
}

TEST_F(Damage, NonsenseWithRightChecksumsEndsCleanly) {
  std::mt19937 random(2);
  int refusals = 0;
  for (int round = 0; round < 150; round++) {
    rewrite([&](const Record& /*record*/, std::span<std::byte> bytes) {
      if (random() % 12 == 0)
        bytes[random() % std::min<size_t>(bytes.size(), 40)] ^= static_cast<std::byte>(1 << random() % 8);
    });
    for (const Argv& command : {Argv{"replay"}, Argv{"trace", "events"}}) {
      const Outcome outcome = run(skidless(command + Argv{trace}));
      EXPECT_THAT(outcome.exit_status, testing::AnyOf(0, 125)) << round << outcome;
      EXPECT_THAT(outcome.err, testing::Not(HasSubstr("internal error"))) << round;
      refusals += outcome.exit_status == 125 ? 1 : 0;
    }
  }
  EXPECT_GT(refusals, 30);
}

}  // namespace
}  // namespace skidless::test
