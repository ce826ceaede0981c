// Follows the allocator's calls, to find each block that holds an address.
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/inspect/inquiry.h"

namespace skidless::inspect {
namespace {

using Form = replay_rpc::HeapFunction::Form;
using replay_rpc::Finding;

class HeapInquiry final : public Inquiry {
 public:
  HeapInquiry(const replay::Player& player, Points& points, const replay_rpc::FindBlocks& request)
      : player_(player), points_(points), address_(request.address) {
    for (const auto& [entry, form] : request.functions) {
      forms_[entry] = form;
      points_.add_check(entry);
    }
  }

  void at_check(const guest::Thread& thread) override {
    const x86::Registers& registers = thread.cpu.registers;
    Call& call = calls_[thread.tid];
    // An allocator calls its own functions, and an exception can leave it.
    if (call.is_open && registers[x86::Reg::Rsp] > call.sp.raw) {
      call.is_open = false;
      if (registers.pc == call.return_address) finish(call, thread.tid, {registers[x86::Reg::Rax]});
    }
    if (const auto found = forms_.find(registers.pc); found != forms_.end() && !call.is_open)
      enter(call, found->second, thread);
  }

 private:
  struct Call {
    bool is_open = false;
    Form form = Form::Malloc;
    trace::Position position;
    GuestAddr sp;
    GuestAddr return_address;
    GuestAddr pointer;  // its first argument
    uint64_t size = 0;
  };

  static uint64_t size_asked(Form form, const x86::Registers& registers) {
    switch (form) {
      case Form::Calloc: return registers[x86::Reg::Rdi] * registers[x86::Reg::Rsi];
      case Form::Realloc:
      case Form::Memalign: return registers[x86::Reg::Rsi];
      case Form::PosixMemalign: return registers[x86::Reg::Rdx];
      default: return registers[x86::Reg::Rdi];
    }
  }

  void enter(Call& call, Form form, const guest::Thread& thread) {
    const x86::Registers& registers = thread.cpu.registers;
    const GuestAddr sp{registers[x86::Reg::Rsp]};
    call = {form != Form::Free,
            form,
            player_.position(),
            sp,
            engine::read_guest<GuestAddr>(sp).value_or(GuestAddr{}),
            {registers[x86::Reg::Rdi]},
            size_asked(form, registers)};
    if (form == Form::Free) return release(call, thread.tid);
    points_.add_check(call.return_address);
  }

  // A second one is a finding too.
  void release(const Call& call, uint32_t tid) {
    if (!block_ || block_->start != call.pointer) return;
    findings.push_back({Finding::Kind::Release, tid, call.position, *block_});
  }

  void finish(const Call& call, uint32_t tid, GuestAddr result) {
    if (call.form == Form::PosixMemalign)
      result = static_cast<int>(result.raw) != 0
                   ? GuestAddr{}
                   : engine::read_guest<GuestAddr>(call.pointer).value_or(GuestAddr{});
    if (call.form == Form::Realloc && (result.raw != 0 || call.size == 0)) release(call, tid);
    if (result.raw == 0) return;
    const GuestRange block = GuestRange::sized(result, call.size);
    if (block.contains(address_) || result == address_) {
      findings.push_back({Finding::Kind::Allocation, tid, call.position, block});
      block_ = block;
    } else if (block_ && block_->start == result) {
      block_.reset();
    }
  }

  const replay::Player& player_;
  Points& points_;
  GuestAddr address_;
  std::map<GuestAddr, Form> forms_;
  std::map<int, Call> calls_;
  std::optional<GuestRange> block_;  // the last that has held the address
};

}  // namespace

std::unique_ptr<Inquiry> inquire_into_heap(const replay::Player& player, Points& points,
                                           const replay_rpc::FindBlocks& request) {
  return std::make_unique<HeapInquiry>(player, points, request);
}

}  // namespace skidless::inspect
