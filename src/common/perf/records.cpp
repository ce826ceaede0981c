#include "common/perf/records.h"

#include <sys/mman.h>

#include <bit>
#include <cstring>

namespace skidless::perf {
namespace {

// A record's size is a 16-bit field.
constexpr size_t kLargestRecord = 0xfff8;
constexpr size_t kWord = sizeof(uint64_t);

class Builder {
 public:
  explicit Builder(const perf_event_attr& attr) : attr_(attr), bytes_(sizeof(perf_event_header)) {}

  bool wants(uint64_t field) const { return (attr_.sample_type & field) != 0; }
  size_t size() const { return bytes_.size(); }

  template <typename T>
  void put(const T& value) {
    append(std::as_bytes(std::span(&value, 1)));
  }
  void word(uint64_t value) { put(value); }
  void word_if(uint64_t field, uint64_t value) {
    if (wants(field)) word(value);
  }
  void append(std::span<const std::byte> bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }
  void zeros(size_t count) { bytes_.resize(bytes_.size() + count); }
  void text(std::string_view text) {
    append(std::as_bytes(std::span(text)));
    zeros(kWord - text.size() % kWord);
  }
  void values(std::span<const Value> values) {
    std::vector<uint64_t> words(read_size(attr_.read_format, values.size()));
    write_values(attr_.read_format, values, words);
    append(std::as_bytes(std::span(words)));
  }

  Record finish(uint32_t type, uint16_t misc) {
    const perf_event_header header{type, misc, static_cast<uint16_t>(bytes_.size())};
    std::memcpy(bytes_.data(), &header, sizeof header);
    return std::move(bytes_);
  }
  // For every record but a sample.
  Record finish_with(const Origin& origin, uint32_t type, uint16_t misc = 0) {
    if (attr_.sample_id_all) {
      word_if(PERF_SAMPLE_TID, std::bit_cast<uint64_t>(origin.task));
      word_if(PERF_SAMPLE_TIME, origin.time);
      word_if(PERF_SAMPLE_ID, origin.id);
      word_if(PERF_SAMPLE_STREAM_ID, origin.stream_id);
      word_if(PERF_SAMPLE_CPU, origin.cpu);
      word_if(PERF_SAMPLE_IDENTIFIER, origin.id);
    }
    return finish(type, misc);
  }

 private:
  const perf_event_attr& attr_;
  Record bytes_;
};

uint64_t type_of(counts::BranchKind kind) {
  constexpr std::array kTypes{PERF_BR_COND, PERF_BR_UNCOND,   PERF_BR_IND,
                              PERF_BR_CALL, PERF_BR_IND_CALL, PERF_BR_RET};
  return kTypes[static_cast<size_t>(kind)];
}

void put_branches(Builder& out, uint64_t options, std::span<const counts::TakenBranch> branches) {
  out.word(branches.size());
  if ((options & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) out.word(UINT64_MAX);  // there is none
  for (const counts::TakenBranch& branch : branches) {
    perf_branch_entry entry{.from = branch.from.raw, .to = branch.to.raw};
    if ((options & PERF_SAMPLE_BRANCH_NO_FLAGS) == 0) {
      entry.mispred = branch.is_mispredicted ? 1 : 0;
      entry.predicted = branch.is_mispredicted ? 0 : 1;
    }
    if ((options & PERF_SAMPLE_BRANCH_TYPE_SAVE) != 0) entry.type = type_of(branch.kind) & 0xf;
    if ((options & PERF_SAMPLE_BRANCH_PRIV_SAVE) != 0) entry.priv = PERF_BR_PRIV_USER;
    out.put(entry);
  }
}

void put_registers(Builder& out, uint64_t mask, const Sample& sample) {
  out.word(PERF_SAMPLE_REGS_ABI_64);
  for (size_t index = 0; index < sample.registers.size(); index++) {
    if ((mask >> index & 1) != 0) out.word(sample.registers[index]);
  }
}

// The stack gives way if the record would grow too large.
void put_stack(Builder& out, size_t wanted, std::span<const std::byte> stack) {
  constexpr size_t kMaxAfterStack = (PERF_REG_X86_64_MAX + 12) * kWord;
  const size_t size = std::min(wanted, kLargestRecord - kMaxAfterStack - out.size());
  out.word(size);
  if (size == 0) return;
  stack = stack.first(std::min(size, stack.size()));
  out.append(stack);
  out.zeros(size - stack.size());
  out.word(stack.size());
}

}  // namespace

size_t read_size(uint64_t read_format, size_t values) {
  const auto count = [&](uint64_t fields) {
    return static_cast<size_t>(std::popcount(read_format & fields));
  };
  return count(PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING) +
         values * (1 + count(PERF_FORMAT_ID | PERF_FORMAT_LOST));
}

void write_values(uint64_t read_format, std::span<const Value> values, std::span<uint64_t> words) {
  auto out = words.begin();
  const bool group = (read_format & PERF_FORMAT_GROUP) != 0;
  *out++ = group ? values.size() : values[0].totals.count;
  if ((read_format & PERF_FORMAT_TOTAL_TIME_ENABLED) != 0) *out++ = values[0].totals.time_enabled;
  if ((read_format & PERF_FORMAT_TOTAL_TIME_RUNNING) != 0) *out++ = values[0].totals.time_running;
  for (const Value& value : values) {
    if (group) *out++ = value.totals.count;
    if ((read_format & PERF_FORMAT_ID) != 0) *out++ = value.id;
    if ((read_format & PERF_FORMAT_LOST) != 0) *out++ = value.lost;
  }
}

// The order of the fields is not that of their bits.
Record sample_record(const perf_event_attr& attr, const Origin& origin, const Sample& sample) {
  Builder out(attr);
  out.word_if(PERF_SAMPLE_IDENTIFIER, origin.id);
  out.word_if(PERF_SAMPLE_IP, sample.ip.raw);
  out.word_if(PERF_SAMPLE_TID, std::bit_cast<uint64_t>(origin.task));
  out.word_if(PERF_SAMPLE_TIME, origin.time);
  out.word_if(PERF_SAMPLE_ADDR, sample.data_address.raw);
  out.word_if(PERF_SAMPLE_ID, origin.id);
  out.word_if(PERF_SAMPLE_STREAM_ID, origin.stream_id);
  out.word_if(PERF_SAMPLE_CPU, origin.cpu);
  out.word_if(PERF_SAMPLE_PERIOD, sample.period);
  if (out.wants(PERF_SAMPLE_READ)) out.values(sample.values);
  if (out.wants(PERF_SAMPLE_CALLCHAIN)) {
    out.word(sample.callchain.empty() ? 0 : sample.callchain.size() + 1);
    if (!sample.callchain.empty()) out.word(PERF_CONTEXT_USER);
    out.append(std::as_bytes(std::span(sample.callchain)));
  }
  out.word_if(PERF_SAMPLE_RAW, sizeof(uint32_t));  // a size, and as many zeros
  if (out.wants(PERF_SAMPLE_BRANCH_STACK)) put_branches(out, attr.branch_sample_type, sample.branches);
  if (out.wants(PERF_SAMPLE_REGS_USER)) put_registers(out, attr.sample_regs_user, sample);
  if (out.wants(PERF_SAMPLE_STACK_USER)) put_stack(out, attr.sample_stack_user, sample.stack);
  out.word_if(PERF_SAMPLE_WEIGHT_TYPE, sample.weight);
  out.word_if(PERF_SAMPLE_DATA_SRC, sample.data_source);
  out.word_if(PERF_SAMPLE_TRANSACTION, 0);
  if (out.wants(PERF_SAMPLE_REGS_INTR)) put_registers(out, attr.sample_regs_intr, sample);
  // Zero stands for "not known" in each of these.
  for (const uint64_t field :
       {PERF_SAMPLE_PHYS_ADDR, PERF_SAMPLE_DATA_PAGE_SIZE, PERF_SAMPLE_CODE_PAGE_SIZE, PERF_SAMPLE_AUX}) {
    out.word_if(field, 0);
  }
  return out.finish(PERF_RECORD_SAMPLE,
                    PERF_RECORD_MISC_USER | (sample.exact_ip ? PERF_RECORD_MISC_EXACT_IP : 0));
}

Record mapping_record(const perf_event_attr& attr, const Origin& origin, const MappedFile& file,
                      std::span<const uint8_t> build_id) {
  Builder out(attr);
  out.put(origin.task);
  out.put(std::array{file.range.start.raw, file.range.size(), file.offset});
  uint16_t misc =
      PERF_RECORD_MISC_USER | ((file.protection & PROT_EXEC) == 0 ? PERF_RECORD_MISC_MMAP_DATA : 0);
  if (attr.mmap2 && attr.build_id && !build_id.empty()) {
    misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    out.put(static_cast<uint32_t>(build_id.size()));
    out.append(std::as_bytes(build_id));
    out.zeros(kLongestBuildId - build_id.size());
  } else if (attr.mmap2) {
    out.put(std::array{file.major, file.minor});
    out.put(std::array<uint64_t, 2>{file.inode, 0});
  }
  if (attr.mmap2) out.put(std::array{file.protection, file.flags});
  out.text(file.name);
  return out.finish_with(origin, attr.mmap2 ? PERF_RECORD_MMAP2 : PERF_RECORD_MMAP, misc);
}

Record name_record(const perf_event_attr& attr, const Origin& origin, std::string_view name, bool by_exec) {
  Builder out(attr);
  out.put(origin.task);
  out.text(name);
  return out.finish_with(origin, PERF_RECORD_COMM, by_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
}

Record task_record(const perf_event_attr& attr, const Origin& origin, uint32_t type, TaskId task,
                   TaskId parent) {
  Builder out(attr);
  out.put(std::array{task.pid, parent.pid, task.tid, parent.tid});
  out.word(origin.time);
  return out.finish_with(origin, type);
}

Record lost_record(const perf_event_attr& attr, const Origin& origin, uint64_t lost) {
  Builder out(attr);
  out.put(std::array{origin.id, lost});
  return out.finish_with(origin, PERF_RECORD_LOST);
}

Record read_record(const perf_event_attr& attr, const Origin& origin, std::span<const Value> values) {
  Builder out(attr);
  out.put(origin.task);
  out.values(values);
  return out.finish_with(origin, PERF_RECORD_READ);
}

}  // namespace skidless::perf
