#pragma once

#include "common/trace/stream_writer.h"
#include "common/trace/window.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/record/context.h"
#include "runtime/tools/record/run_state.h"
#include "runtime/tools/snapshot/memory_map.h"

namespace skidless::record {

// The stream of this address space. It writes for the thread whose turn it is.
class Journal final : public engine::WriteObserver {
 public:
  explicit Journal(RunState& run) : run_(run) {
    if (run.session.keep_last) memory_map = std::make_unique<snapshot::MemoryMap>();
  }

  // Leaves the stream before, which a fork has inherited, as it is.
  void open(guest::Thread& thread, trace::StreamFile name);
  void seal();
  trace::Epoch epoch() const { return file_.epoch; }
  // The records between the two are the snapshot, and those after them the epoch's segment.
  void begin_snapshot(trace::Epoch epoch);
  void end_snapshot();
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
  // The same for any thread, and also if just the instruction of its last event has retired.
  void catch_up_with(Context& context);
  // As it is, whoever's event it falls in.
  void append(const trace::Record& record);

  void add(const trace::Record& effect);
  void add_ticket() { add(trace::Ticket{run_.tickets++}); }
  void add_bytes(GuestAddr address, trace::Bytes bytes);
  // What these bytes are now, if they are the guest's.
  void add_memory(GuestRange range);
  Result<trace::FileHash, long> store_file(int fd, uint64_t offset, uint64_t size);
  Result<trace::FileHash, long> store_whole_file(int fd, const struct stat& status);
  // Returns 0 or an errno.
  long write_window(const trace::Window& window);
  // Room for one record's data.
  std::span<std::byte> buffer() { return buffer_; }

  void wrote(GuestAddr to, trace::Bytes bytes) override;
  // It hears of those writes, and of `add_memory`.
  void share_writes_with(engine::WriteObserver& observer) { sharer_ = &observer; }

  // Only with --keep-last.
  std::unique_ptr<snapshot::MemoryMap> memory_map;

 private:
  trace::StreamWriter::Files files() const;
  // Repeats `attempt` if it returns EMFILE, with the stream's own descriptor closed meanwhile.
  long with_spare_descriptor(const auto& attempt);
  void append_event(Context& context, trace::Event event);
  void count_size();
  void renew_stream();
  void append_time();
  bool is_guests(GuestAddr address) const;

  RunState& run_;
  engine::WriteObserver* sharer_ = nullptr;
  std::optional<trace::StreamWriter> writer_;
  trace::StreamFile file_;
  uint64_t counted_size_ = 0;
  Context* runner_ = nullptr;
  const Context* last_speaker_ = nullptr;
  uint64_t next_time_ = 0;
  alignas(64) std::array<std::byte, trace::kMaxBytes> buffer_;
};

}  // namespace skidless::record
