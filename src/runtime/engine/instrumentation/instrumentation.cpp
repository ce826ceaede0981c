#include "runtime/engine/instrumentation/instrumentation.h"

#include <algorithm>

#include "base/fatal.h"
#include "base/hash.h"

namespace skidless::engine {
namespace {

//     lea 8(%r11), %r11
//     mov %r11, %gs:cursor
void advance_cursor(const Site& site) {
  site.out.hot().lea(kCounterReg, {kCounterReg, sizeof(uint64_t)});
  site.out.hot().mov(site.trace_cursor, kCounterReg);
}

}  // namespace

//     mov  %gs:cursor, %r11
//     movl $low, (%r11)
//     movl $high, 4(%r11)
void Site::log(uint64_t constant) const {
  out.hold(Holder::Temporary);
  out.hot().mov(kCounterReg, trace_cursor);
  out.hot().mov32(Memory{kCounterReg}, static_cast<uint32_t>(constant));
  out.hot().mov32(Memory{kCounterReg, 4}, static_cast<uint32_t>(constant >> 32));
  advance_cursor(*this);
}

void Site::log_address(const MemoryOperand& operand) const {
  if (operand.is_constant()) return log(operand.range({}).start.raw);
  address_to_rcx(operand, operand.short_address);
  out.hold(Holder::Temporary);
  out.hot().mov(kCounterReg, trace_cursor);
  out.hot().mov(Memory{kCounterReg}, Reg::Rcx);
  advance_cursor(*this);
  out.restore(Reg::Rcx);
}

bool Site::can_address(const MemoryOperand& operand) {
  using enum MemoryOperand::Segment;
  if (operand.reach != MemoryOperand::Reach::Fixed || operand.segment == Gs) return false;
  // The base of FS takes the place of a register, and goes through %rcx.
  return operand.segment == None ||
         ((operand.base == Reg::None || operand.index == Reg::None) && operand.base != Reg::Rcx &&
          operand.index != Reg::Rcx && !operand.short_address &&
          static_cast<int64_t>(operand.displacement) == static_cast<int32_t>(operand.displacement));
}

//     mov      %rcx, %gs:spill
//     rdfsbase %rcx                 for an operand in FS
//     lea      displacement(base,index,scale), %rcx
void Site::address_to_rcx(MemoryOperand operand, bool low_half) const {
  if (operand.base == kCounterReg || operand.index == kCounterReg) out.hold(Holder::Guest);
  out.spill(Reg::Rcx);
  if (operand.segment == MemoryOperand::Segment::Fs) {
    out.hot().rdfsbase(Reg::Rcx);
    if (operand.base != Reg::None) operand.scale_shift = 0;
    (operand.base == Reg::None ? operand.base : operand.index) = Reg::Rcx;
  }
  const Memory address{operand.base, static_cast<int32_t>(operand.displacement), operand.index,
                       operand.scale_shift};
  low_half ? out.hot().lea32(Reg::Rcx, address) : out.hot().lea(Reg::Rcx, address);
}

bool InstrumentationList::contains(const Instrumentation& instrumentation) const {
  return std::ranges::count(all_, &instrumentation) != 0;
}

void InstrumentationList::add(Instrumentation& instrumentation) {
  if (contains(instrumentation)) return;
  if (all_.size() == kMaxInstrumentations)
    internal_error("a code cache has too many kinds of instrumentation");
  // Code that may leave before an instruction must come before code that logs it.
  const auto rank = [](const Instrumentation* each) {
    return each->traits.checks ? 0 : each->traits.feeds_models ? 1 : 2;
  };
  all_.insert(std::ranges::upper_bound(all_, rank(&instrumentation), {}, rank), &instrumentation);
}

bool InstrumentationList::any(bool Instrumentation::Traits::*trait) const {
  return std::ranges::any_of(all_, [&](const Instrumentation* each) { return each->traits.*trait; });
}

std::optional<uint64_t> InstrumentationList::key() const {
  uint64_t key = 0;
  for (const Instrumentation* each : all_) {
    if (each->traits.name.empty()) return std::nullopt;
    key = hash_of(std::as_bytes(std::span(each->traits.name)), key);
  }
  return key;
}

}  // namespace skidless::engine
