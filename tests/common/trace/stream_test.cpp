#include <fcntl.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "common/trace/codec.h"
#include "common/trace/position.h"
#include "common/trace/stream_reader.h"
#include "common/trace/stream_writer.h"
#include "support/files.h"

namespace skidless::trace {
namespace {

std::string encoded(const Record& record) {
  std::vector<std::byte> buffer(kMaxRecordSize);
  return {reinterpret_cast<char*>(buffer.data()), reinterpret_cast<char*>(encode(record, buffer.data()))};
}

class Stream : public testing::Test {
 protected:
  // Several blocks' worth, of which some compress and some do not.
  void write(size_t count, bool seals) {
    const auto file = StreamWriter::create(directory.get(), {3});
    StreamWriter writer(StreamFile{3});
    std::vector<std::byte> data;
    for (uint64_t sequence = 0; written.size() < count; sequence += random() % 1000) {
      data.resize(random() % 8 == 0 ? random() % kMaxBytes : random() % 100);
      for (std::byte& byte : data) byte = static_cast<std::byte>(sequence / 50'000 % 2 == 0 ? random() : 0);
      for (const Record& record :
           {Record(Event{Cause::Syscall, sequence, 7, random() % 999, {random()}, 1, 2, {random()}}),
            Record(Write{{random()}, data})}) {
        ASSERT_EQ(writer.append({directory.get(), file->get()}, record), 0);
        written.push_back(encoded(record));
      }
    }
    ASSERT_EQ(seals ? writer.seal({directory.get(), file->get()}) : 0, 0);
  }

  // The records up to the end or the error.
  std::vector<std::string> read() {
    std::vector<std::string> records;
    auto opened = StreamReader::open(directory.get(), 3);
    error = opened ? "" : opened.error().message();
    if (!opened) return records;
    for (std::optional<StreamReader>& reader = *opened; reader;) {
      const auto record = reader->next();
      if (!record) error = record.error().message();
      if (!record || *record == nullptr) break;
      records.push_back(encoded(**record));
    }
    return records;
  }

  test::TempDir dir;
  Fd directory{open(dir.path().c_str(), O_RDONLY)};
  std::mt19937_64 random{1};
  std::vector<std::string> written;
  std::string error;
};

TEST_F(Stream, GivesBackWhatWasSealed) {
  write(1000, true);
  EXPECT_EQ(read(), written);
  EXPECT_EQ(error, "");
  EXPECT_FALSE(std::filesystem::exists(dir / "3.tail"));
}

TEST_F(Stream, GivesBackWhatAKilledWriterLeft) {
  write(1000, false);
  EXPECT_EQ(read(), written);
  // As if it was killed in the middle of writing the tail out.
  std::ofstream(dir / "3.events", std::ios::app) << "cut";
  EXPECT_EQ(read(), written);
  EXPECT_EQ(error, "");
}

TEST_F(Stream, NeverGivesAWrongRecord) {
  write(300, false);
  int errors = 0;
  for (int round = 0; round < 400; round++) {
    const std::string path = dir / (round % 2 == 0 ? "3.events" : "3.tail");
    const std::string original = test::read_file(path);
    std::string bytes = original;
    const size_t at = random() % (round % 4 < 2 ? 64 : bytes.size());
    round % 3 == 0 ? bytes.resize(at) : void(bytes[at] ^= static_cast<char>(1 + random() % 255));
    std::ofstream(path) << bytes;
    const std::vector<std::string> records = read();
    ASSERT_LE(records.size(), written.size());
    ASSERT_TRUE(std::equal(records.begin(), records.end(), written.begin())) << round;
    errors += error.empty() ? 0 : 1;
    std::ofstream(path) << original;
  }
  EXPECT_GT(errors, 250);
}

TEST(Codec, TakesAnyBytes) {
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 50'000; round++) {
    std::vector<std::byte> bytes(random() % 40);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() % 4 == 0 ? random() : random() % 22);
    Bytes rest = bytes;
    Record record;
    if (!decode(rest, record)) continue;
    accepted++;
    const std::string text = encoded(record);
    rest = std::as_bytes(std::span(text));
    ASSERT_TRUE(decode(rest, record) && rest.empty());
    ASSERT_EQ(encoded(record), text);
  }
  EXPECT_GT(accepted, 5000);
}

TEST(Position, ReadsWhatItWrites) {
  for (const char* text : {"0:0", "12:345+6"})
    EXPECT_EQ(Position::parse(text).value_or(Position{9}).text(), text);
  for (const char* text : {"", "5", "1:", ":1", "1:2+", "1+2:3", "1:2:3", "-1:2", "1:99999999999999999999"})
    EXPECT_FALSE(Position::parse(text)) << text;
}

}  // namespace
}  // namespace skidless::trace
