#include "frontend/debug/core/lookback.h"

#include <algorithm>

namespace skidless::debug {
namespace {

using namespace std::chrono_literals;
using replay_rpc::Hit;

constexpr auto kQuickerThanAPerson = 50ms;
constexpr uint32_t kFewestHits = 16;
constexpr uint32_t kMostHits = 2048;
constexpr uint64_t kChunkSize = 512;
constexpr size_t kMostChunks = 24;

GuestAddr chunk_of(GuestAddr address) { return {align_down(address.raw, kChunkSize)}; }

}  // namespace

std::optional<std::string> Glimpse::read(GuestAddr address, uint64_t size) const {
  std::string bytes;
  while (bytes.size() < size) {
    const GuestAddr next = address + bytes.size();
    const auto chunk = chunks.find(chunk_of(next));
    if (chunk == chunks.end()) return std::nullopt;
    if (chunk->second.size() != kChunkSize) break;
    bytes.append(chunk->second, next - chunk->first, size - bytes.size());
  }
  return bytes;
}

uint32_t Lookback::hits_wanted(const replay_rpc::StopCriteria& criteria) {
  if (criteria.step != replay_rpc::StopCriteria::Step::None) return 0;
  const bool is_again =
      criteria == criteria_ && std::chrono::steady_clock::now() - arrived_at_ < kQuickerThanAPerson;
  wanted_ = is_again ? std::clamp(4 * wanted_, kFewestHits, kMostHits) : 0;
  criteria_ = criteria;
  const std::set<GuestAddr> read = std::exchange(chunks_read_, {});
  chunks_wanted_.assign(read.begin(), read.end());
  keep({}, 0);
  return wanted_;
}

void Lookback::note_read(GuestAddr address, uint64_t size) {
  for (GuestAddr chunk = chunk_of(address); chunk < address + size && chunks_read_.size() < kMostChunks;
       chunk = chunk + kChunkSize)
    chunks_read_.insert(chunk);
}

void Lookback::keep(std::vector<Hit> hits, replay_rpc::LogicalTime end) {
  hits_ = std::move(hits);
  end_ = end;
  glimpses_.clear();
}

void Lookback::take_glimpse(ReplayProcess& process, const replay_rpc::Moment& moment, uint32_t tid) {
  auto registers = process.ask(replay_rpc::GetRegisters{tid});
  if (!registers) return;
  Glimpse glimpse{moment, {}, tid, std::move(*registers)};
  for (const GuestAddr chunk : chunks_wanted_) glimpse.chunks[chunk];
  // The frame, wherever it is this time.
  for (const size_t number : {replay_rpc::Rsp, replay_rpc::Rbp, replay_rpc::Rip}) {
    for (const int64_t offset : {-128, 128})
      glimpse.chunks[chunk_of({glimpse.registers.general[number] + offset})];
  }
  process.send(replay_rpc::ListThreads{criteria_.pid});
  for (const auto& [chunk, bytes] : glimpse.chunks) process.send(replay_rpc::ReadMemory{chunk, kChunkSize});
  auto threads = process.receive<std::vector<replay_rpc::Thread>>();
  for (auto& [chunk, bytes] : glimpse.chunks) {
    auto read = process.receive<std::string>();
    if (!read) return;
    bytes = std::move(*read);
  }
  if (!threads) return;
  glimpse.threads = std::move(*threads);
  glimpses_.insert_or_assign(moment.time, std::move(glimpse));
}

std::optional<Hit> Lookback::hit_before(const replay_rpc::StopCriteria& criteria,
                                        const replay_rpc::Moment& from) const {
  const auto later = std::ranges::lower_bound(hits_, from.time, {}, &Hit::time);
  std::optional<Hit> hit;
  if (from.time > end_ || hits_.empty()) return hit;
  if (later != hits_.begin()) hit = *std::prev(later);
  if (criteria != criteria_) {
    // gdb steps off a breakpoint before it goes on.
    const bool is_plain_step =
        criteria.stepper == from.tid && from.position.instructions > 0 && criteria.stepper != 0;
    const bool knows_writes = criteria.watchpoints == criteria_.watchpoints && criteria_.only_tid == 0 &&
                              hit && hit->time != from.time - 1;
    if (!is_plain_step || (!criteria.watchpoints.empty() && !knows_writes)) return std::nullopt;
    hit = Hit{Hit::Kind::Step, from.time - 1, from.tid};
  }
  return hit && glimpses_.contains(hit->time) ? hit : std::nullopt;
}

const Glimpse* Lookback::glimpse_at(replay_rpc::LogicalTime time) const {
  const auto found = glimpses_.find(time);
  return found != glimpses_.end() ? &found->second : nullptr;
}

}  // namespace skidless::debug
