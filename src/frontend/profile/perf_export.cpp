#include "frontend/profile/perf_export.h"

#include <ctime>
#include <filesystem>
#include <fstream>

#include "frontend/symbols/binary.h"

namespace skidless::profile {
namespace {

using counts::Event;
using samples::CallGraph;

// With this many frames and all else that a sample can have, a record just fits its 16-bit size.
constexpr size_t kMaxFrames = 8000;
constexpr uint64_t kRegistersButSegments = 0xff'0fff;

// The other events have no code that every CPU shares. perf shows them by the name in the file.
void set_code(perf_event_attr& attr, Event event) {
  constexpr uint64_t kOwnCodes = 0x5c'0000'0000;
  attr.type = PERF_TYPE_HARDWARE;
  switch (event) {
    case Event::Instructions: attr.config = PERF_COUNT_HW_INSTRUCTIONS; break;
    case Event::Branches: attr.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS; break;
    case Event::Cycles: attr.config = PERF_COUNT_HW_CPU_CYCLES; break;
    case Event::CacheReferences: attr.config = PERF_COUNT_HW_CACHE_REFERENCES; break;
    case Event::CacheMisses: attr.config = PERF_COUNT_HW_CACHE_MISSES; break;
    case Event::BranchMisses: attr.config = PERF_COUNT_HW_BRANCH_MISSES; break;
    default: attr.type = PERF_TYPE_RAW; attr.config = kOwnCodes + static_cast<uint64_t>(event);
  }
}

perf_event_attr common_attributes(const samples::Settings& settings) {
  perf_event_attr attr{.size = sizeof(perf_event_attr)};
  attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;
  attr.read_format = PERF_FORMAT_ID;
  attr.exclude_kernel = attr.exclude_hv = attr.exclude_guest = attr.sample_id_all = attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.precise_ip = 3;
  if (settings.event_count > 1) attr.sample_type |= PERF_SAMPLE_IDENTIFIER;
  if (settings.reads_group) {
    attr.sample_type |= PERF_SAMPLE_READ;
    attr.read_format |= PERF_FORMAT_GROUP;
  }
  if (settings.last_branches) {
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_TYPE_SAVE;
  }
  // The real call stack goes in as a call chain: perf expects no more than 32 calls of an LBR.
  if (settings.call_graph != CallGraph::None) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (settings.call_graph == CallGraph::Dwarf) {
    attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.exclude_callchain_user = attr.mmap_data = 1;
    attr.sample_regs_user = kRegistersButSegments;
    attr.sample_stack_user = settings.stack_copy_size;
  }
  return attr;
}

std::vector<perf::NamedAttributes> attributes_of(const samples::Settings& settings,
                                                 std::span<const counts::NamedEvent> events) {
  std::vector<perf::NamedAttributes> all;
  for (size_t index = 0; index < events.size(); index++) {
    perf_event_attr attr = common_attributes(settings);
    set_code(attr, events[index].event);
    attr.sample_period = settings.exact ? 1 : settings.events()[index].period;
    if (settings.time_period != 0) {
      attr.type = PERF_TYPE_SOFTWARE;
      attr.config = PERF_COUNT_SW_CPU_CLOCK;
      attr.sample_period = settings.time_period;
      attr.precise_ip = 0;
    }
    if (index == 0) attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
    all.push_back({attr, events[index].spelling});
  }
  return all;
}

bool have_same_contents(const std::string& one, const std::string& other) {
  std::error_code error;
  if (std::filesystem::file_size(one, error) != std::filesystem::file_size(other, error) || error)
    return false;
  std::ifstream first(one);
  std::ifstream second(other);
  using Bytes = std::istreambuf_iterator<char>;
  return std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

}  // namespace

PerfExport::PerfExport(Fd fd, const samples::Settings& settings, std::span<const counts::NamedEvent> events)
    : settings_(settings), file_(std::move(fd), attributes_of(settings, events)) {}

void PerfExport::take(const samples::Message& message) {
  // perf sorts by time, and the messages' own order is the true one.
  origin_ = {message.sender.task, std::max(message.sender.time, origin_.time + 1), 1};
  std::visit([&](const auto& body) { add(body); }, message.body);
}

void PerfExport::add(const samples::Started& started) {
  file_.add(perf::task_record(file_.attr(0), origin_, PERF_RECORD_FORK, origin_.task, started.parent));
}

void PerfExport::add(const samples::Named& named) {
  file_.add(perf::name_record(file_.attr(0), origin_, named.name, named.by_exec));
}

void PerfExport::add(const samples::Mapped& mapped) {
  perf::MappedFile file = mapped.file;
  file.name = path_for_perf(file.name, mapped.copy);
  file_.add(perf::mapping_record(file_.attr(0), origin_, file));
}

// A trace's copy has a hash for a name, so the original is the better one while it is the same.
const std::string& PerfExport::path_for_perf(const std::string& name, const std::string& copy) {
  if (copy.empty()) return name;
  const auto [entry, is_new] = is_unchanged_.try_emplace({name, copy});
  if (is_new) entry->second = have_same_contents(name, copy);
  return entry->second ? name : copy;
}

void PerfExport::add(const samples::Ended& ended) {
  file_.add(perf::task_record(file_.attr(0), origin_, PERF_RECORD_EXIT, origin_.task, ended.parent));
}

void PerfExport::add_sample(size_t event) {
  origin_.id = event + 1;
  if (first_sample_time_ == 0) first_sample_time_ = origin_.time;
  last_sample_time_ = origin_.time;
  sample_.exact_ip = settings_.time_period == 0;
  file_.add(perf::sample_record(file_.attr(event), origin_, sample_));
}

void PerfExport::add(const samples::Sampled& sampled) {
  if (sampled.event >= settings_.event_count || sampled.sample.values.size() > settings_.event_count) return;
  sample_ = sampled.sample;
  sample_.callchain.resize(std::min(sample_.callchain.size(), kMaxFrames));
  for (GuestAddr& address : sample_.callchain) address.raw &= ~samples::kInterrupted;
  for (size_t member = 0; member < sample_.values.size(); member++) {
    perf::Value& value = sample_.values[member];
    value = {.totals = {group_totals_[member] += value.totals.count}, .id = member + 1};
  }
  add_sample(sampled.event);
}

// An instruction's count is the period of its one sample.
void PerfExport::add(const samples::Counted& counted) {
  if (counted.counts.size() != counted.addresses.size() * settings_.event_count) return;
  for (size_t index = 0; index < counted.counts.size(); index++) {
    sample_.ip = counted.addresses[index / settings_.event_count];
    sample_.period = counted.counts[index];
    if (sample_.period != 0) add_sample(index % settings_.event_count);
  }
}

void PerfExport::finish(const Modules& modules, std::vector<std::string> command_line) {
  perf::Features features{.command_line = std::move(command_line),
                          .is_one_group = settings_.reads_group,
                          .sample_times = {first_sample_time_, last_sample_time_}};
  // perf knows a file by its path alone, so of several builds it gets the last.
  std::map<std::string, std::vector<uint8_t>> ids;
  for (const Module& module : modules.all()) {
    if (module.binary) ids[path_for_perf(module.name, module.copy)] = module.binary->build_id();
  }
  for (auto& [path, id] : ids) features.build_ids.push_back({path, std::move(id)});
  file_.finish(features);
}

}  // namespace skidless::profile
