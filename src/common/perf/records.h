// The records of a ring buffer and of perf.data, and the answers to read.
#pragma once

#include <asm/perf_regs.h>
#include <linux/perf_event.h>

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "common/counts/branch.h"
#include "common/pmu/counter.h"

namespace skidless::perf {

using Record = std::vector<std::byte>;

struct TaskId {
  uint32_t pid = 0;
  uint32_t tid = 0;
};

// Where and when a record comes from.
struct Origin {
  TaskId task;
  uint64_t time = 0;
  uint64_t id = 0;
  uint64_t stream_id = 0;
  uint32_t cpu = 0;
};

struct Value {
  pmu::Totals totals;
  uint64_t id = 0;
  uint64_t lost = 0;
};

// In 64-bit words. With PERF_FORMAT_GROUP, `values` has the whole group, and otherwise one.
size_t read_size(uint64_t read_format, size_t values);
void write_values(uint64_t read_format, std::span<const Value> values, std::span<uint64_t> words);

// Only what the attributes ask for need be filled in.
struct Sample {
  GuestAddr ip;
  GuestAddr data_address;
  uint64_t period = 0;
  uint64_t data_source = 0;
  uint32_t weight = 0;
  bool exact_ip = false;
  std::vector<Value> values;
  std::vector<GuestAddr> callchain;
  std::vector<counts::TakenBranch> branches;
  std::array<uint64_t, PERF_REG_X86_64_MAX> registers{};
  std::vector<std::byte> stack;
};

inline constexpr size_t kLongestBuildId = 20;

struct MappedFile {
  GuestRange range;
  uint64_t offset = 0;
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint32_t protection = 0;
  uint32_t flags = 0;
  std::string name;
};

Record sample_record(const perf_event_attr& attr, const Origin& origin, const Sample& sample);
// MMAP or MMAP2, as the attributes ask. If they ask for a build id, one takes the place of the inode.
Record mapping_record(const perf_event_attr& attr, const Origin& origin, const MappedFile& file,
                      std::span<const uint8_t> build_id = {});
Record name_record(const perf_event_attr& attr, const Origin& origin, std::string_view name, bool by_exec);
// `type` is PERF_RECORD_FORK or PERF_RECORD_EXIT.
Record task_record(const perf_event_attr& attr, const Origin& origin, uint32_t type, TaskId task,
                   TaskId parent);
Record lost_record(const perf_event_attr& attr, const Origin& origin, uint64_t lost);
// What an inherited copy had counted when its thread ended.
Record read_record(const perf_event_attr& attr, const Origin& origin, std::span<const Value> values);

}  // namespace skidless::perf
