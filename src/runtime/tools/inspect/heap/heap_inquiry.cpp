// Follows the allocator's calls, to find each block that holds an address.
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/inspect/heap/heap_log.h"
#include "runtime/tools/inspect/inquiry.h"

namespace skidless::inspect {
namespace {

using Form = replay_rpc::HeapFunction::Form;
using replay_rpc::Finding;

class HeapInquiry final : public Inquiry {
 public:
  HeapInquiry(engine::CodeCache& cache, Points& points, const replay_rpc::FindBlocks& request)
      : cache_(cache), points_(points), address_(request.address), functions_(request.functions) {
    for (uint32_t index = 0; const auto& [entry, form] : functions_) {
      log_.functions[entry] = index++;
      if (form == Form::PosixMemalign) points_.add_check(entry);
    }
    log_.files = request.files;
    log_.listener = [this](std::span<const HeapLog::Entry> entries) {
      for (const HeapLog::Entry& entry : entries) follow(entry);
    };
    cache_.add(log_);
  }

  ~HeapInquiry() override {
    log_.functions.clear();
    log_.files.clear();
    log_.listener = nullptr;
    cache_.add(log_);
  }

  uint64_t longest_move() const override { return HeapLog::kInstructions; }

  void before_move(guest::Thread& thread, replay_rpc::LogicalTime time) override {
    thread.cpu.set_reader(log_, &log_);
    tid_ = thread.tid;
    call_ = &calls_[tid_];
    time_ = time;
    entries_in_move_.assign(functions_.size(), 0);
  }

  // posix_memalign has its size in a third argument, and its result in memory. So the log must be read as it
  // returns.
  void at_check(const guest::Thread& thread) override {
    const x86::Registers& registers = thread.cpu.registers;
    if (!log_.functions.contains(registers.pc)) return;
    if (functions_[log_.functions[registers.pc]].form != Form::PosixMemalign) return;
    third_argument_ = registers[x86::Reg::Rdx];
    points_.add_check(engine::read_guest<GuestAddr>({registers[x86::Reg::Rsp]}).value_or(GuestAddr{}));
  }

 private:
  struct Call {
    uint64_t sp = 0;  // or 0 once it has ended
    uint32_t function = 0;
    uint32_t entries_before = 0;
    replay_rpc::LogicalTime time = 0;
    GuestAddr pointer;  // its first argument
    uint64_t size = 0;
  };

  uint64_t size_asked(const HeapLog::Entry& entry) const {
    switch (functions_[entry.function].form) {
      case Form::Calloc: return entry.values[0] * entry.values[1];
      case Form::Realloc:
      case Form::Memalign: return entry.values[1];
      case Form::PosixMemalign: return third_argument_;
      default: return entry.values[0];
    }
  }

  // An allocator calls its own functions, and an exception can leave it.
  void follow(const HeapLog::Entry& entry) {
    Call& call = *call_;
    if (entry.function == HeapLog::kReturn) {
      if (entry.sp == call.sp) finish({entry.values[0]});
      if (entry.sp >= call.sp) call.sp = 0;
      return;
    }
    const uint32_t before = entries_in_move_[entry.function]++;
    if (entry.sp <= call.sp) return;
    call = {entry.sp, entry.function, before, time_, {entry.values[0]}, size_asked(entry)};
    if (functions_[entry.function].form == Form::Free) release();
  }

  void add(Finding::Kind kind, GuestRange block) {
    findings.push_back({.kind = kind,
                        .tid = tid_,
                        .range = block,
                        .time = call_->time,
                        .others_before = call_->entries_before,
                        .entry = functions_[call_->function].entry});
  }

  // A second one is a finding too.
  void release() {
    if (block_ && block_->start == call_->pointer) add(Finding::Kind::Release, *block_);
  }

  void finish(GuestAddr result) {
    const Form form = functions_[call_->function].form;
    if (form == Form::PosixMemalign) {
      const bool has_failed = static_cast<int>(result.raw) != 0;
      result = has_failed ? GuestAddr{} : engine::read_guest<GuestAddr>(call_->pointer).value_or(GuestAddr{});
    }
    if (form == Form::Realloc && (result.raw != 0 || call_->size == 0)) release();
    if (form == Form::Free || result.raw == 0) return;
    if (const GuestRange block = GuestRange::sized(result, call_->size);
        block.contains(address_) || result == address_) {
      add(Finding::Kind::Allocation, block);
      block_ = block;
    } else if (block_ && block_->start == result) {
      block_.reset();
    }
  }

  engine::CodeCache& cache_;
  Points& points_;
  HeapLog& log_ = HeapLog::the_one();
  GuestAddr address_;
  std::vector<replay_rpc::HeapFunction> functions_;
  std::map<uint32_t, Call> calls_;
  std::optional<GuestRange> block_;  // the last that has held the address
  // Of the move:
  uint32_t tid_ = 0;
  Call* call_ = nullptr;
  replay_rpc::LogicalTime time_ = 0;
  std::vector<uint32_t> entries_in_move_;
  uint64_t third_argument_ = 0;
};

}  // namespace

std::unique_ptr<Inquiry> inquire_into_heap(engine::CodeCache& cache, Points& points,
                                           const replay_rpc::FindBlocks& request) {
  return std::make_unique<HeapInquiry>(cache, points, request);
}

}  // namespace skidless::inspect
