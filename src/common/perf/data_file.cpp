// The file: a header, the events' ids, their attributes, the records, a table of features, the features.
#include "common/perf/data_file.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <map>

#include "base/write_all.h"

namespace skidless::perf {
namespace {

constexpr uint64_t kMagic = 0x32'45'4c'49'46'52'45'50;  // "PERFILE2"
constexpr size_t kFlushSize = 256 * kKiB;
// Tells perf that it can sort and forget all that came before.
constexpr perf_event_header kFinishedRound{.type = 68, .size = sizeof(perf_event_header)};

enum class Feature : uint8_t {
  BuildIds = 2,
  KernelRelease = 4,
  Architecture = 6,
  CpuCount = 7,
  CommandLine = 11,
  EventNames = 12,
  BranchStack = 15,
  Groups = 17,
  SampleTimes = 21,
};

struct Section {
  uint64_t offset;
  uint64_t size;
};

struct Header {
  uint64_t magic = kMagic;
  uint64_t size = sizeof(Header);
  uint64_t attribute_size = sizeof(perf_event_attr) + sizeof(Section);
  Section attributes{};
  Section data{};
  Section unused{};
  std::array<uint64_t, 4> features{};
};

struct Bytes : std::vector<std::byte> {
  void append(std::span<const std::byte> more) { insert(end(), more.begin(), more.end()); }
  template <typename T>
  void put(const T& value) {
    append(std::as_bytes(std::span(&value, 1)));
  }
  void count(size_t number) { put(static_cast<uint32_t>(number)); }
  static size_t padded_size(std::string_view text) { return align_up(text.size() + 1, 64); }
  void padded(std::string_view text) {
    append(std::as_bytes(std::span(text)));
    resize(size() + padded_size(text) - text.size());
  }
  void text(std::string_view text) {
    count(padded_size(text));
    padded(text);
  }
};

void put_build_id(Bytes& bytes, const BuildId& file) {
  constexpr uint16_t kHasSize = 1 << 15;
  struct {
    perf_event_header header;
    int32_t pid = -1;
    std::array<uint8_t, 20> id{};
    uint32_t id_size = 0;
  } entry{{0, PERF_RECORD_MISC_USER | kHasSize, 0}};
  if (file.id.empty() || file.id.size() > entry.id.size()) return;
  entry.header.size = static_cast<uint16_t>(sizeof entry + Bytes::padded_size(file.path));
  std::ranges::copy(file.id, entry.id.begin());
  entry.id_size = static_cast<uint32_t>(file.id.size());
  bytes.put(entry);
  bytes.padded(file.path);
}

Bytes event_names(std::span<const NamedAttributes> events) {
  Bytes bytes;
  bytes.count(events.size());
  bytes.count(sizeof(perf_event_attr));
  for (uint64_t id = 1; const NamedAttributes& event : events) {
    bytes.put(event.attr);
    bytes.count(1);
    bytes.text(event.name);
    bytes.put(id++);
  }
  return bytes;
}

std::map<Feature, Bytes> encode(const Features& features, std::span<const NamedAttributes> events) {
  std::map<Feature, Bytes> sections;
  for (const BuildId& file : features.build_ids) put_build_id(sections[Feature::BuildIds], file);
  utsname system{};
  uname(&system);
  sections[Feature::KernelRelease].text(system.release);
  sections[Feature::Architecture].text(system.machine);
  for (const int which : {_SC_NPROCESSORS_CONF, _SC_NPROCESSORS_ONLN})
    sections[Feature::CpuCount].count(static_cast<size_t>(sysconf(which)));
  sections[Feature::CommandLine].count(features.command_line.size());
  for (const std::string& word : features.command_line) sections[Feature::CommandLine].text(word);
  sections[Feature::EventNames] = event_names(events);
  sections[Feature::SampleTimes].put(features.sample_times);
  if ((events[0].attr.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0) sections[Feature::BranchStack] = {};
  if (features.is_one_group && events.size() > 1) {
    Bytes& groups = sections[Feature::Groups];
    groups.count(1);
    groups.text("{anon_group}");
    groups.count(0);  // its leader
    groups.count(events.size());
  }
  return sections;
}

}  // namespace

DataFile::DataFile(Fd fd, std::vector<NamedAttributes> events)
    : fd_(std::move(fd)), events_(std::move(events)) {
  Bytes bytes;
  for (uint64_t id = 1; id <= events_.size(); id++) bytes.put(id);
  for (uint64_t id_at = sizeof(Header); const NamedAttributes& event : events_) {
    bytes.put(event.attr);
    bytes.put(Section{std::exchange(id_at, id_at + sizeof(uint64_t)), sizeof(uint64_t)});
  }
  // perf takes a file without records for a broken one.
  bytes.put(kFinishedRound);
  end_ = sizeof(Header) + bytes.size();
  if (write_at(sizeof(Header), bytes)) write_header(end_, 0);
}

uint64_t DataFile::attributes_offset() const { return sizeof(Header) + events_.size() * sizeof(uint64_t); }

uint64_t DataFile::data_offset() const {
  return attributes_offset() + events_.size() * Header{}.attribute_size;
}

bool DataFile::write_at(uint64_t offset, std::span<const std::byte> bytes) {
  if (error_ != 0) return false;
  error_ = write_all_at(fd_.get(), bytes, offset);
  if (error_ != 0) sys::call(SYS_ftruncate, fd_.get(), end_);
  return error_ == 0;
}

void DataFile::write_header(uint64_t data_end, uint64_t features) {
  const Header header{.attributes = {attributes_offset(), data_offset() - attributes_offset()},
                      .data = {data_offset(), data_end - data_offset()},
                      .features = {features}};
  write_at(0, std::as_bytes(std::span(&header, 1)));
}

void DataFile::add(const Record& record) {
  unwritten_.insert(unwritten_.end(), record.begin(), record.end());
  if (unwritten_.size() >= kFlushSize) flush();
}

void DataFile::flush() {
  if (unwritten_.empty()) return;
  const auto round = std::as_bytes(std::span(&kFinishedRound, 1));
  unwritten_.insert(unwritten_.end(), round.begin(), round.end());
  if (write_at(end_, unwritten_)) write_header(end_ += unwritten_.size(), 0);
  unwritten_.clear();
}

void DataFile::finish(const Features& features) {
  flush();
  const std::map<Feature, Bytes> sections = encode(features, events_);
  Bytes table;
  Bytes contents;
  uint64_t present = 0;
  for (const auto& [feature, bytes] : sections) {
    present |= uint64_t{1} << static_cast<unsigned>(feature);
    table.put(Section{end_ + sections.size() * sizeof(Section) + contents.size(), bytes.size()});
    contents.append(bytes);
  }
  table.append(contents);
  if (write_at(end_, table)) write_header(std::exchange(end_, end_ + table.size()), present);
}

void DataFile::close(std::span<const std::byte> appendix) {
  if (write_at(end_, appendix)) end_ += appendix.size();
  // A network file system may tell of a failure only now.
  if (const long error = sys::call(SYS_close, fd_.release()); error_ == 0) error_ = error;
}

}  // namespace skidless::perf
