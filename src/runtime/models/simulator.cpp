// The time goes into the host's own mispredictions. So the first pass over each log has no branch that
// depends on the guest: it lists the few entries that need a closer look.
#include "runtime/models/simulator.h"

#include "runtime/models/penalties.h"

namespace skidless::models {
namespace {

using counts::BranchKind;
using counts::Event;
using counts::kLineShift;

constexpr int kPageShift = 12;
// A stream may skip a line.
constexpr uint64_t kLongestStride = 2;

static_assert(counts::max_per_instruction(Event::EstimatedCycles) >=
              counts::kMaxCyclesOfWork + 3 * (penalty::kMiss.back() + penalty::kTlbMiss) +
                  penalty::kMisprediction);

// Each level has an event for each source, in their order.
Event event_of(Event for_fetches, Source source, int level = 0) {
  return static_cast<Event>(static_cast<int>(for_fetches) + 3 * level + static_cast<int>(source));
}

const Run** bytes_on(const Run** list, uint8_t bytes) {
  return reinterpret_cast<const Run**>(reinterpret_cast<std::byte*>(list) + bytes);
}

Event event_of(BranchKind kind) {
  if (kind == BranchKind::Conditional) return Event::ConditionalMisses;
  return kind == BranchKind::Return ? Event::ReturnMisses : Event::IndirectMisses;
}

}  // namespace

Simulator::Simulator(const counts::Geometry& geometry, counts::SimulatedCounts& counts, size_t max_runs,
                     size_t max_accesses)
    : counts_(counts),
      l1i_(geometry.l1i),
      l1d_(geometry.l1d),
      l2_(geometry.l2),
      llc_(geometry.llc),
      itlb_(geometry.itlb),
      dtlb_(geometry.dtlb),
      newest_code_(geometry.l1i),
      newest_data_(geometry.l1d),
      newest_pages_(geometry.dtlb),
      predictor_(geometry) {
  auto lists =
      Mapping::anonymous(max_runs * (sizeof(Fetch) + 2 * Run::kListed) + max_accesses * (sizeof(void*) + 1));
  if (!lists) exit_with(lists.error());
  lists_ = std::move(*lists);
  listed_fetches_ = reinterpret_cast<Fetch*>(lists_.data());
  listed_conditionals_ = reinterpret_cast<const Run**>(listed_fetches_ + max_runs);
  listed_with_targets_ = listed_conditionals_ + max_runs;
  listed_accesses_ = reinterpret_cast<const Access**>(listed_with_targets_ + max_runs);
  missed_lines_ = reinterpret_cast<uint8_t*>(listed_accesses_ + max_accesses);
}

// `pc` finds the instruction, which takes time and is rarely wanted.
void Simulator::add(Event event, uint64_t amount, auto pc) {
  counts_[event] += amount;
  if (misses != nullptr) [[unlikely]]
    misses->push_back({pc(), event, amount});
}

// The accesses come in order, apart from a new start for each pass.
GuestAddr Simulator::pc_of(const Access* access) {
  if (access < walked_access_) {
    walked_run_ = runs_;
    walked_access_ = accesses_;
  }
  while (walked_access_ + walked_run_->accesses <= access) walked_access_ += walked_run_++->accesses;
  return {walked_run_->start + access->offset()};
}

// Returns a bit for each of the two that it lacked.
inline uint8_t Simulator::lines_missed(LruCache& cache, uint64_t first, uint64_t last, int shift) {
  uint8_t missed = cache.touch(first >> shift) ? 0 : 1;
  if (last >> shift != first >> shift && !cache.touch(last >> shift)) missed |= 2;
  return missed;
}

void Simulator::translate(Source source, uint64_t first, uint64_t last, auto pc) {
  if (source != Source::Fetch) newest_pages_.view().note(first >> kPageShift, last >> kPageShift);
  if (lines_missed(source == Source::Fetch ? itlb_ : dtlb_, first, last, kPageShift) == 0) return;
  add(event_of(Event::TlbFetchMisses, source), 1, pc);
  add(Event::EstimatedCycles, penalty::kTlbMiss, pc);
}

inline void Simulator::mispredict(const Run& run) {
  const auto pc = [&] { return GuestAddr{run.end() - run.last_length}; };
  add(event_of(run.kind), 1, pc);
  add(Event::EstimatedCycles, penalty::kMisprediction, pc);
}

inline bool Simulator::continues_stream(uint64_t line) {
  const uint64_t page = line >> (kPageShift - kLineShift);
  const uint64_t before = std::exchange(streams_[page % streams_.size()], line);
  return line - before + kLongestStride <= 2 * kLongestStride;
}

// An access counts once at each level, though it may need two lines.
void Simulator::miss_l1(Source source, uint64_t first, uint8_t lines, auto pc) {
  int level = 0;
  bool is_streamed = true;
  const uint64_t first_line = first >> kLineShift;
  if (source == Source::Fetch) {
    translate(source, (first_line + (lines == 2 ? 1 : 0)) << kLineShift,
              (first_line + lines / 2) << kLineShift, pc);
  }
  for (uint64_t line = first_line; lines != 0; line++, lines >>= 1) {
    if ((lines & 1) == 0) continue;
    is_streamed &= continues_stream(line);
    if (!l2_.touch(line)) level = std::max(level, llc_.touch(line) ? 1 : 2);
  }
  for (int missed = 0; missed <= level; missed++) add(event_of(Event::L1FetchMisses, source, missed), 1, pc);
  add(Event::EstimatedCycles, (is_streamed ? penalty::kStreamedMiss : penalty::kMiss)[level], pc);
}

[[gnu::noinline]] Simulator::Lists Simulator::sort_runs(std::span<const Run> runs) {
  const NewestKeys::View newest = newest_code_.view();
  Fetch* fetch = listed_fetches_;
  const Run** conditional = listed_conditionals_;
  const Run** with_target = listed_with_targets_;
  uint32_t instructions = 0;
  uint32_t accesses = 0;
  for (const Run& run : runs) {
    const uint64_t line = (run.end() - 1) >> kLineShift;
    if (run.needs_two_lines) [[unlikely]] {
      newest[line - 1] = line - 1;
      newest[line] = UINT64_MAX;
    }
    fetch->run = *conditional = *with_target = &run;
    fetch->others_before = accesses;
    fetch += std::exchange(newest[line], line) != line ? 1 : 0;
    conditional = bytes_on(conditional, run.is_conditional);
    with_target = bytes_on(with_target, run.has_target);
    instructions += run.instructions;
    accesses += run.accesses;
  }
  return {{listed_fetches_, fetch},
          {listed_conditionals_, conditional},
          {listed_with_targets_, with_target},
          {instructions, accesses}};
}

[[gnu::noinline]] void Simulator::predict_directions(std::span<const Run*> runs) {
  BranchPredictor::Directions directions = predictor_.directions();
  const Run** missed = runs.data();
  for (const Run* run : runs) {
    directions.predict(run->end(), run[1].start != run->end(), [&](bool is_miss) {
      *missed = run;
      missed += is_miss ? 1 : 0;
    });
  }
  predictor_.directions() = directions;
  for (const Run* run : std::span(runs.data(), missed)) mispredict(*run);
}

void Simulator::predict_targets(std::span<const Run*> runs) {
  for (const Run* run : runs) {
    if (predictor_.misses(run->kind, run->end(), run[1].start)) mispredict(*run);
  }
}

// Keeps those that miss.
std::span<Simulator::Fetch> Simulator::fetch_from_l1(std::span<Fetch> fetches) {
  Fetch* kept = fetches.data();
  for (Fetch fetch : fetches) {
    const uint64_t last = fetch.run->end() - 1;
    fetch.lines = fetch.run->needs_two_lines ? lines_missed(l1i_, fetch.run->start, last, kLineShift)
                                             : lines_missed(l1i_, last, last, kLineShift);
    *kept = fetch;
    kept += fetch.lines != 0 ? 1 : 0;
  }
  return {fetches.data(), kept};
}

[[gnu::noinline]] void Simulator::translate(const Access* access) {
  translate(access->source(), access->first(), access->last(), [=, this] { return pc_of(access); });
}

[[gnu::noinline]] std::span<const Access*> Simulator::filter_accesses(std::span<const Access> accesses) {
  const NewestKeys::View lines = newest_data_.view();
  const NewestKeys::View pages = newest_pages_.view();
  const Access** kept = listed_accesses_;
  for (const Access& entry : accesses) {
    const Access access = entry;
    const uint64_t line = access.first() >> kLineShift;
    const uint64_t page = line >> (kPageShift - kLineShift);
    *kept = &entry;
    if (access.needs_two_lines()) [[unlikely]] {
      translate(&entry);
      lines.note(line, line + 1);
      kept++;
      continue;
    }
    kept += std::exchange(lines[line], line) != line ? 1 : 0;
    if (pages[page] != page) [[unlikely]]
      translate(&entry);
  }
  return {listed_accesses_, kept};
}

void Simulator::go_beyond_l1(std::span<const Access*> accesses, std::span<const Fetch> fetches) {
  auto fetch = fetches.begin();
  const auto fetch_until = [&](size_t index) {
    for (; fetch != fetches.end() && fetch->others_before <= index; ++fetch) {
      const Run& run = *fetch->run;
      miss_l1(Source::Fetch, run.needs_two_lines ? run.start : run.end() - 1, fetch->lines,
              [&] { return GuestAddr{run.start}; });
    }
  };
  // The sets of the outer levels miss the host's caches too, so they are asked for well ahead.
  constexpr size_t kAhead = 8;
  size_t missed = 0;
  for (const Access* access : accesses) {
    accesses[missed] = access;
    missed_lines_[missed] = lines_missed(l1d_, access->first(), access->last(), kLineShift);
    missed += missed_lines_[missed] != 0 ? 1 : 0;
  }
  for (size_t index = 0; index < missed; index++) {
    const uint64_t later = accesses[std::min(index + kAhead, missed - 1)]->first() >> kLineShift;
    l2_.prefetch(later);
    llc_.prefetch(later);
    const Access* access = accesses[index];
    fetch_until(access - accesses_);
    miss_l1(access->source(), access->first(), missed_lines_[index], [=, this] { return pc_of(access); });
  }
  fetch_until(SIZE_MAX);
}

Simulator::Done Simulator::simulate(std::span<const Run> runs, const Access* accesses) {
  walked_run_ = runs_ = runs.data();
  walked_access_ = accesses_ = accesses;
  const Lists lists = sort_runs(runs);
  if (!lists.conditionals.empty()) predict_directions(lists.conditionals);
  predict_targets(lists.with_targets);
  go_beyond_l1(filter_accesses({accesses, lists.done.accesses}), fetch_from_l1(lists.fetches));
  return lists.done;
}

void Simulator::access(GuestAddr pc, Source source, GuestRange bytes) {
  const uint64_t first = bytes.start.raw;
  const uint64_t last = bytes.end.raw - 1;
  const bool is_fetch = source == Source::Fetch;
  const auto own_pc = [=] { return pc; };
  if (!is_fetch) translate(source, first, last, own_pc);
  (is_fetch ? newest_code_ : newest_data_).view().note(first >> kLineShift, last >> kLineShift);
  if (const uint8_t lines = lines_missed(is_fetch ? l1i_ : l1d_, first, last, kLineShift))
    miss_l1(source, first, lines, own_pc);
}

// Once one line or page of an instruction has missed, it may have pushed out the next.
void Simulator::foresee_access(Source source, uint64_t first, uint64_t last, counts::EventSet& events) const {
  const bool is_fetch = source == Source::Fetch;
  for (uint64_t line = first >> kLineShift; line <= last >> kLineShift; line++) {
    const bool is_sure = events.empty();
    const bool hits = is_sure && (is_fetch ? l1i_ : l1d_).holds(line);
    if (!(is_fetch && hits) &&
        !(is_sure && (is_fetch ? itlb_ : dtlb_).holds(line >> (kPageShift - kLineShift))))
      events.add(event_of(Event::TlbFetchMisses, source));
    if (hits) continue;
    events.add(event_of(Event::L1FetchMisses, source));
    if (is_sure && l2_.holds(line)) continue;
    events.add(event_of(Event::L2FetchMisses, source));
    if (!is_sure || !llc_.holds(line)) events.add(event_of(Event::LlcFetchMisses, source));
  }
}

counts::EventSet Simulator::foresee(GuestRange fetched, std::span<const Access> accesses) const {
  counts::EventSet events;
  if (!fetched.empty()) foresee_access(Source::Fetch, fetched.start.raw, fetched.end.raw - 1, events);
  for (const Access access : accesses) foresee_access(access.source(), access.first(), access.last(), events);
  return events;
}

counts::EventSet Simulator::foresee_branch(const Run& run, std::optional<uint64_t> to) const {
  counts::EventSet events;
  if (!to || predictor_.would_miss(run.kind, run.end(), *to)) events.add(event_of(run.kind));
  return events;
}

void Simulator::stall(GuestAddr pc, uint64_t cycles) {
  if (cycles != 0) add(Event::EstimatedCycles, cycles, [=] { return pc; });
}

}  // namespace skidless::models
