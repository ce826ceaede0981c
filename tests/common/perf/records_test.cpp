// The expected words follow the comments in linux/perf_event.h.
#include "common/perf/records.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstring>

#include "common/pmu/property.h"

namespace skidless::perf {
namespace {

using Words = std::vector<uint64_t>;

constexpr uint64_t halves(uint64_t low, uint64_t high) { return low | high << 32; }

constexpr Origin kOrigin{.task = {11, 12}, .time = 13, .id = 14, .stream_id = 15, .cpu = 16};
constexpr uint64_t kTask = halves(11, 12);
constexpr uint64_t kIdFields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                               PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
constexpr Value kValues[] = {{{1, 2, 3}, 4, 5}, {{6, 7, 8}, 9, 10}};

Words operator+(Words front, const Words& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Words words_of(const Record& record) {
  EXPECT_EQ(record.size() % 8, 0);
  Words words(record.size() / 8);
  std::memcpy(words.data(), record.data(), words.size() * 8);
  return words;
}

Words with_header(uint32_t type, uint64_t misc, const Words& body) {
  return Words{type | misc << 32 | (body.size() + 1) * 8 << 48} + body;
}

Words text(std::string_view letters, size_t words) {
  Words result(words);
  std::memcpy(result.data(), letters.data(), letters.size());
  return result;
}

Words read_as(uint64_t format, size_t values) {
  Words words(read_size(format, values), UINT64_MAX);
  write_values(format, std::span(kValues).first(values), words);
  return words;
}

TEST(ReadFormat, EveryCombination) {
  for (uint64_t format = 0; format < PERF_FORMAT_MAX; format++) {
    const auto with = [&](uint64_t bit, uint64_t word) {
      return (format & bit) != 0 ? Words{word} : Words{};
    };
    const Words times = with(PERF_FORMAT_TOTAL_TIME_ENABLED, 2) + with(PERF_FORMAT_TOTAL_TIME_RUNNING, 3);
    const Words first = with(PERF_FORMAT_ID, 4) + with(PERF_FORMAT_LOST, 5);
    const Words second = with(PERF_FORMAT_ID, 9) + with(PERF_FORMAT_LOST, 10);
    if ((format & PERF_FORMAT_GROUP) != 0) {
      EXPECT_EQ(read_as(format, 2), Words{2} + times + Words{1} + first + Words{6} + second) << format;
    } else {
      EXPECT_EQ(read_as(format, 1), Words{1} + times + first) << format;
    }
  }
}

TEST(SampleRecord, HasAnyChoiceOfFieldsInTheKernelsOrder) {
  EXPECT_TRUE(test::holds([] {
    Sample sample{.ip = {21},
                  .data_address = {22},
                  .period = 23,
                  .data_source = 24,
                  .exact_ip = test::any_flag(),
                  .values = {kValues[0], kValues[1]},
                  .callchain = {{25}, {26}},
                  .branches = {{{27}, {28}}},
                  .stack = Record(8, std::byte{0x55})};
    sample.registers[PERF_REG_X86_AX] = 31;
    sample.registers[PERF_REG_X86_SP] = 32;
    sample.registers[PERF_REG_X86_R15] = 33;
    const std::pair<uint64_t, Words> fields[] = {
        {PERF_SAMPLE_IDENTIFIER, {14}},
        {PERF_SAMPLE_IP, {21}},
        {PERF_SAMPLE_TID, {kTask}},
        {PERF_SAMPLE_TIME, {13}},
        {PERF_SAMPLE_ADDR, {22}},
        {PERF_SAMPLE_ID, {14}},
        {PERF_SAMPLE_STREAM_ID, {15}},
        {PERF_SAMPLE_CPU, {16}},
        {PERF_SAMPLE_PERIOD, {23}},
        {PERF_SAMPLE_READ, {2, 1, 6}},
        {PERF_SAMPLE_CALLCHAIN, {3, PERF_CONTEXT_USER, 25, 26}},
        {PERF_SAMPLE_RAW, {halves(4, 0)}},
        {PERF_SAMPLE_BRANCH_STACK, {1, 27, 28, /*predicted*/ 2}},
        {PERF_SAMPLE_REGS_USER, {PERF_SAMPLE_REGS_ABI_64, 31, 33}},
        {PERF_SAMPLE_STACK_USER, {16, 0x5555'5555'5555'5555, 0, 8}},
        {test::any_flag() ? PERF_SAMPLE_WEIGHT : PERF_SAMPLE_WEIGHT_STRUCT, {0}},
        {PERF_SAMPLE_DATA_SRC, {24}},
        {PERF_SAMPLE_TRANSACTION, {0}},
        {PERF_SAMPLE_REGS_INTR, {PERF_SAMPLE_REGS_ABI_64, 32}},
        {PERF_SAMPLE_PHYS_ADDR, {0}},
        {PERF_SAMPLE_DATA_PAGE_SIZE, {0}},
        {PERF_SAMPLE_CODE_PAGE_SIZE, {0}},
        {PERF_SAMPLE_AUX, {0}}};
    perf_event_attr attr{.read_format = PERF_FORMAT_GROUP,
                         .sample_regs_user = 1 << PERF_REG_X86_AX | 1 << PERF_REG_X86_R15,
                         .sample_stack_user = 16,
                         .sample_regs_intr = 1 << PERF_REG_X86_SP};
    Words body;
    for (const auto& [bit, words] : fields) {
      if (test::any_flag()) continue;
      attr.sample_type |= bit;
      body = body + words;
    }
    const uint64_t misc = PERF_RECORD_MISC_USER | (sample.exact_ip ? PERF_RECORD_MISC_EXACT_IP : 0);
    RC_ASSERT(words_of(sample_record(attr, kOrigin, sample)) == with_header(PERF_RECORD_SAMPLE, misc, body));
  }));
}

TEST(SampleRecord, BranchesCarryTheirTypeIfAsked) {
  const perf_event_attr attr{
      .sample_type = PERF_SAMPLE_BRANCH_STACK,
      .branch_sample_type = PERF_SAMPLE_BRANCH_TYPE_SAVE | PERF_SAMPLE_BRANCH_HW_INDEX};
  using enum counts::BranchKind;
  for (const auto& [kind, type] : {std::pair{Conditional, PERF_BR_COND},
                                   {Jump, PERF_BR_UNCOND},
                                   {IndirectJump, PERF_BR_IND},
                                   {Call, PERF_BR_CALL},
                                   {IndirectCall, PERF_BR_IND_CALL},
                                   {Return, PERF_BR_RET}}) {
    const Words words = words_of(sample_record(attr, kOrigin, {.branches = {{{27}, {28}, kind}}}));
    ASSERT_THAT(words, testing::ElementsAre(testing::_, 1, UINT64_MAX, 27, 28, testing::_));
    perf_branch_entry entry{};
    std::memcpy(&entry, &words[3], sizeof entry);
    EXPECT_EQ(uint64_t{entry.type}, type);
  }
}

TEST(SampleRecord, AnEmptyStackHasNoSecondSize) {
  EXPECT_EQ(words_of(sample_record({.sample_type = PERF_SAMPLE_STACK_USER}, kOrigin, {})),
            with_header(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, {0}));
}

TEST(SampleRecord, TheLargestStillFitsItsSizeField) {
  const perf_event_attr attr{
      .sample_type = (PERF_SAMPLE_MAX - 1) & ~(PERF_SAMPLE_CGROUP | PERF_SAMPLE_WEIGHT),
      .read_format = PERF_FORMAT_MAX - 1,
      .sample_regs_user = 0xff0fff,
      .sample_stack_user = 65528,
      .sample_regs_intr = 0xff0fff};
  const Record record = sample_record(attr, kOrigin,
                                      {.values = std::vector<Value>(680),
                                       .callchain = std::vector<GuestAddr>(127),
                                       .branches = std::vector<counts::TakenBranch>(32),
                                       .stack = Record(65528)});
  EXPECT_GT(record.size(), 65'000);
  EXPECT_EQ(words_of(record)[0] >> 48, record.size());
}

TEST(SideBand, Mappings) {
  MappedFile file{{{0x1000}, {0x4000}}, 0x2000, 8, 1, 77, PROT_READ | PROT_EXEC, MAP_PRIVATE, "/bin/cat"};
  const Words start{kTask, 0x1000, 0x3000, 0x2000};
  // Eight letters need a second word for their zero.
  const Words name = text("/bin/cat", 2);
  EXPECT_EQ(
      words_of(mapping_record({.mmap2 = 1}, kOrigin, file)),
      with_header(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER,
                  start + Words{halves(8, 1), 77, 0, halves(PROT_READ | PROT_EXEC, MAP_PRIVATE)} + name));
  file.protection = PROT_READ;
  EXPECT_EQ(words_of(mapping_record({}, kOrigin, file)),
            with_header(PERF_RECORD_MMAP, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA, start + name));
}

TEST(SideBand, NamesTasksLossesAndReads) {
  EXPECT_EQ(words_of(name_record({}, kOrigin, "cat", true)),
            with_header(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, Words{kTask} + text("cat", 1)));
  EXPECT_EQ(words_of(name_record({}, kOrigin, "", false)), with_header(PERF_RECORD_COMM, 0, {kTask, 0}));
  EXPECT_EQ(words_of(task_record({}, kOrigin, PERF_RECORD_FORK, {1, 2}, {3, 4})),
            with_header(PERF_RECORD_FORK, 0, {halves(1, 3), halves(2, 4), 13}));
  EXPECT_EQ(words_of(lost_record({}, kOrigin, 99)), with_header(PERF_RECORD_LOST, 0, {14, 99}));
  EXPECT_EQ(words_of(read_record({.read_format = PERF_FORMAT_ID}, kOrigin, std::span(kValues).first(1))),
            with_header(PERF_RECORD_READ, 0, {kTask, 1, 4}));
}

TEST(SideBand, EndsInTheSampleIdOnlyIfAsked) {
  perf_event_attr attr{.sample_type = kIdFields | PERF_SAMPLE_IP};
  EXPECT_EQ(words_of(lost_record(attr, kOrigin, 99)), with_header(PERF_RECORD_LOST, 0, {14, 99}));
  attr.sample_id_all = 1;
  EXPECT_EQ(words_of(lost_record(attr, kOrigin, 99)),
            with_header(PERF_RECORD_LOST, 0, {14, 99, kTask, 13, 14, 15, 16, 14}));
  attr.sample_type = PERF_SAMPLE_TIME;
  EXPECT_EQ(words_of(lost_record(attr, kOrigin, 99)), with_header(PERF_RECORD_LOST, 0, {14, 99, 13}));
}

}  // namespace
}  // namespace skidless::perf
