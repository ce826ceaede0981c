// Writes a perf.data file as a stream. Whenever it stops, what is on disk is a valid file.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/fd.h"
#include "common/perf/records.h"

namespace skidless::perf {

struct NamedAttributes {
  perf_event_attr attr;
  std::string name;
};

struct BuildId {
  std::string path;
  std::vector<uint8_t> id;
};

// What perf keeps behind the records.
struct Features {
  std::vector<std::string> command_line;
  std::vector<BuildId> build_ids;
  bool is_one_group = false;
  // Of the first sample and the last.
  std::array<uint64_t, 2> sample_times{};
};

class DataFile {
 public:
  // The id of an event in the records is its index plus one. `fd` is empty and can seek.
  DataFile(Fd fd, std::vector<NamedAttributes> events);

  const perf_event_attr& attr(size_t event) const { return events_[event].attr; }
  // The records' times must not go back.
  void add(const Record& record);
  void flush();
  void finish(const Features& features);
  // Comes after that. perf takes no notice of `appendix`.
  void close(std::span<const std::byte> appendix);

  // The first failure, as a negative errno. The file then ends with the records before it.
  long error() const { return error_; }
  uint64_t size() const { return end_; }

 private:
  bool write_at(uint64_t offset, std::span<const std::byte> bytes);
  void write_header(uint64_t data_end, uint64_t features);
  uint64_t attributes_offset() const;
  uint64_t data_offset() const;

  Fd fd_;
  std::vector<NamedAttributes> events_;
  std::vector<std::byte> unwritten_;
  uint64_t end_ = 0;
  long error_ = 0;
};

}  // namespace skidless::perf
