#pragma once

#include "common/trace/stream_writer.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/record/context.h"
#include "runtime/tools/record/run_state.h"

namespace skidless::record {

// The stream of this address space. It writes for the thread whose turn it is.
class Journal final : public engine::WriteObserver {
 public:
  explicit Journal(RunState& run) : run_(run) {}

  // Leaves the stream before, which a fork has inherited, as it is.
  void open(guest::Thread& thread, trace::StreamId id);
  void seal();
  // Stops the whole recording.
  void fail(long error);
  bool has_failed() const { return run_.session.failure.load(std::memory_order_relaxed) != 0; }

  // Null between turns.
  void set_runner(Context* runner);
  Context& runner() const { return *runner_; }
  int directory() const { return files().directory; }
  // Whether what the runtime writes to the guest is an effect. It is not while the guest's code runs.
  void observe_writes(bool on) { engine::observe_guest_writes(on ? this : nullptr); }

  // These two begin an event, and `finish` adds how the registers have changed since.
  void start_thread(uint32_t serial);
  void begin(trace::Event event, std::optional<uint8_t> instruction_length = std::nullopt);
  void finish();
  // Notes how far the runner has come, if it has run since its last event.
  void pause();

  void add(const trace::Record& effect);
  void add_ticket() { add(trace::Ticket{run_.tickets++}); }
  void add_bytes(GuestAddr address, trace::Bytes bytes);
  // What these bytes are now, if they are the guest's.
  void add_memory(GuestRange range);
  Result<trace::FileHash, long> store_file(int fd, uint64_t offset, uint64_t size);
  // Room for one record's data.
  std::span<std::byte> buffer() { return buffer_; }

  void wrote(GuestAddr to, trace::Bytes bytes) override;
  // It hears of those writes, and of `add_memory`.
  void share_writes_with(engine::WriteObserver& observer) { sharer_ = &observer; }

 private:
  trace::StreamWriter::Files files() const;
  // Repeats `attempt` if it returns EMFILE, with the stream's own descriptor closed meanwhile.
  long with_spare_descriptor(const auto& attempt);
  void append(const trace::Record& record);
  void append_event(trace::Event event);
  bool is_guests(GuestAddr address) const;

  RunState& run_;
  engine::WriteObserver* sharer_ = nullptr;
  std::optional<trace::StreamWriter> writer_;
  trace::StreamId id_ = 0;
  Context* runner_ = nullptr;
  const Context* last_speaker_ = nullptr;
  alignas(64) std::array<std::byte, trace::kMaxBytes> buffer_;
};

}  // namespace skidless::record
