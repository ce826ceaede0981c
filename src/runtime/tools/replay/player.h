// Replays one stream. It performs none of the program's system calls: it runs each thread up to its
// next event, checks that the thread is where the trace says, and applies the recorded effects.
#pragma once

#include <functional>

#include "common/trace/position.h"
#include "common/trace/stream_reader.h"
#include "runtime/tools/replay/memory.h"
#include "runtime/tools/replay/task_set.h"

namespace skidless::replay {

// What reaches beyond the stream.
class Stage {
 public:
  // The rest of the event must wait for this ticket. `leave` follows, when the event is done.
  virtual void enter(uint64_t ticket) = 0;
  virtual void leave(uint64_t ticket) = 0;
  virtual void print(trace::Channel channel, trace::Bytes bytes) = 0;
  // Returns whether this host process is to go on as the child.
  virtual Result<bool> fork(trace::StreamId child, Memory& memory) = 0;
  virtual Result<> exec(trace::StreamId image) = 0;
  virtual void thread_ended(const guest::Thread& thread, const trace::End& end) = 0;
  virtual void before_start(const trace::Start& /*start*/) {}
  virtual void before_effect(const trace::Record& /*effect*/) {}

 protected:
  ~Stage() = default;
};

class Player {
 public:
  Player(guest::Machine& machine, ReplayTaskSet task_set, trace::StreamReader reader, int directory,
         Stage& stage);

  enum class Progress : uint8_t { Ran, AtDebugCheck, Applied, Ended };
  // Runs the next event's thread for at most `max` instructions. If it is at the event by then, applies
  // that.
  Result<Progress> advance(uint64_t max = trace::kMaxInstructions + 1);
  // The same, but it never applies the event. The thread must have that many instructions before it.
  Result<Progress> advance_short_of_event(uint64_t instructions);

  // Whether an event of the current stream has been applied. `upcoming` and `position` need that.
  bool has_position() const { return events_applied_ > 0; }
  struct Upcoming {
    trace::Event event;
    guest::Thread* thread = nullptr;  // null if it is about to start
    uint64_t instructions = 0;        // that are left before the event
  };
  // Nothing at the end.
  std::optional<Upcoming> upcoming() const;
  trace::Position position() const;
  // The one that is being applied, or has been. That of a thread's start is empty.
  const trace::Event& last_event() const { return event_; }
  // Of the last event that was applied.
  uint64_t sequence() const { return sequence_; }
  // Hands over the remaining records, and applies none.
  Result<> skip_to_end(const std::function<void(const trace::Record&)>& take);
  // It has played a snapshot that was taken at `position` of this stream, where its threads had retired so
  // many instructions since their last events.
  Result<> go_on_in(trace::StreamReader stream, trace::Position position,
                    const std::map<uint32_t, uint64_t>& ahead);
  const ReplayTaskSet& task_set() const { return task_set_; }
  ReplayTaskSet& task_set() { return task_set_; }
  Memory& memory() { return memory_; }

 private:
  // Applied means that the thread has arrived, and the event is due.
  Result<Progress> approach(ReplayTask& task, const trace::Event& event, uint64_t max);
  engine::Stop run(ReplayTask& task, InsnCount limit);
  engine::Stop repeat_until_fault(ReplayTask& task, const trace::Event& event);
  Result<> apply_effects();
  Result<> read_next_event();

  template <typename Effect>
  Result<> apply(const Effect& effect) {
    return memory_.apply(*task_->thread, effect);
  }
  Result<> apply(const trace::Event& event);
  Result<> apply(const trace::Start& start);
  Result<> apply(const trace::Text& text);
  Result<> apply(const trace::Time& time);
  Result<> apply(const trace::Registers& registers);
  Result<> apply(const trace::Vectors& vectors);
  Result<> apply(const trace::Ticket& ticket);
  Result<> apply(const trace::Print& print);
  Result<> apply(const trace::PrintBytes& print);
  Result<> apply(const trace::Clone& clone);
  Result<> apply(const trace::Exec& exec);
  Result<> apply(const trace::Rename& rename);
  Result<> apply(const trace::Image& image);
  Result<> apply(const trace::End& end);
  Result<> apply(const trace::Gone& gone);

  guest::Machine& machine_;
  ReplayTaskSet task_set_;
  Memory memory_;
  trace::StreamReader reader_;
  int directory_;
  Stage& stage_;

  // An Event or a Start, which lasts until the reader's next. Null before the first, and at the end.
  const trace::Record* next_ = nullptr;
  bool has_begun_ = false;
  uint64_t events_applied_ = 0;
  uint64_t instructions_since_ = 0;
  uint64_t sequence_ = 0;
  // Of the event that is being applied:
  ReplayTask* task_ = nullptr;
  trace::Event event_;
  std::optional<uint64_t> ticket_;
  bool has_loaded_image_ = false;
};

}  // namespace skidless::replay
