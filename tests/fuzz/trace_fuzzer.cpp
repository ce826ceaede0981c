// The input is one block's records. It gets a valid checksum, so that the reader goes on to decode it.
#include <fcntl.h>

#include <filesystem>
#include <fstream>

#include "common/trace/codec.h"
#include "common/trace/event_text.h"
#include "common/trace/position.h"
#include "common/trace/stream_reader.h"
#include "fuzzer.h"

namespace skidless::fuzz {
namespace {

namespace fs = std::filesystem;

std::string encoded(const trace::Record& record) {
  static std::vector<std::byte> buffer(trace::kMaxRecordSize);
  return {reinterpret_cast<const char*>(buffer.data()),
          static_cast<size_t>(trace::encode(record, buffer.data()) - buffer.data())};
}

struct Scratch {
  Scratch() { require(mkdtemp(path.data()) != nullptr, "there is a temporary directory"); }
  ~Scratch() { fs::remove_all(path); }

  std::string path = fs::temp_directory_path() / "skidless-fuzz-XXXXXX";
};

Fd directory_with_stream(std::string_view records) {
  static const Scratch kScratch;
  const trace::StreamHeader header;
  const auto size = static_cast<uint32_t>(records.size());
  trace::BlockHeader block{size, size};
  block.checksum = block.checksum_of(std::as_bytes(std::span(records)), 0, sizeof header);
  const fs::path path = fs::path(kScratch.path) / trace::events_name(0);
  fs::remove(path);
  std::ofstream(path)
          .write(reinterpret_cast<const char*>(&header), sizeof header)
          .write(reinterpret_cast<const char*>(&block), sizeof block)
      << records;
  return Fd(open(kScratch.path.c_str(), O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

// Some of each kind of record in the stored trace.
std::vector<std::string> seeds() {
  std::vector<std::string> by_kind(std::variant_size_v<trace::Record>);
  const Fd directory(open(SKIDLESS_STORED_TRACE "/data", O_DIRECTORY | O_CLOEXEC));
  for (trace::StreamId id = 0;; id++) {
    auto reader = trace::StreamReader::open(directory.get(), id);
    if (!reader || !*reader) break;
    for (auto record = (*reader)->next(); record && *record != nullptr; record = (*reader)->next()) {
      std::string& seed = by_kind[(*record)->index()];
      if (const std::string bytes = encoded(**record); seed.size() + bytes.size() < 400) seed += bytes;
    }
  }
  std::erase(by_kind, "");
  require(!by_kind.empty(), "the stored trace can be read");
  return by_kind;
}

bool try_input(std::string_view input) {
  std::ignore = trace::Position::parse(input);
  const Fd directory = directory_with_stream(input);
  auto reader = trace::StreamReader::open(directory.get(), 0);
  require(reader && *reader, "the stream opens");
  while (true) {
    const auto record = (*reader)->next();
    if (!record || *record == nullptr) return static_cast<bool>(record);
    if (const auto* event = std::get_if<trace::Event>(*record)) std::ignore = trace::name_of(*event);
    const std::string bytes = encoded(**record);
    trace::Bytes rest = std::as_bytes(std::span(bytes));
    trace::Record again;
    require(trace::decode(rest, again) && rest.empty() && encoded(again) == bytes,
            "a record that was read can be written and read again");
  }
}

}  // namespace skidless::fuzz
