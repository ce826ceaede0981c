#include "program.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstring>

#include "assemble.h"
#include "require.h"
#include "runtime/engine/cache/layout.h"

namespace skidless::engine::test {
namespace {

constexpr uint64_t kDataOffset = kMiB;
constexpr uint64_t kOddMultiplier = 0x9e37'79b9'7f4a'7c15;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

std::span<std::byte> memory_at(GuestRange range) {
  return {reinterpret_cast<std::byte*>(range.start.raw), range.size()};
}

void map(GuestRange range) {
  const long mapped = sys::call(SYS_mmap, range.start, range.size(), kReadWrite,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  errno = static_cast<int>(-mapped);
  require(!sys::failed(mapped), "mapping the program");
}

}  // namespace

GuestAddr address_of(Placement placement) {
  switch (placement) {
    case Placement::Near: return layout::kNear.start + 16 * kMiB;
    case Placement::Low: return {256 * kMiB};
    case Placement::Below4GiB: return {3 * kGiB};
    case Placement::Far: break;
  }
  return {0x20fe'8000'0000};
}

Program::Program(std::string_view text, GuestAddr base, Code code)
    : bytes_(assemble(fmt::format(".set base, {}\n.set data, start + {}\n.set nowhere, data + {}\n"
                                  "start:\n{}\n.ifndef no_ending; syscall; .endif\n",
                                  base.raw, kDataOffset, kPageSize, text))),
      code_{{base, (base + bytes_.size()).page_up()}, code == Code::Writable},
      data_(GuestRange::sized(base + kDataOffset, kPageSize)) {
  map(code_.range);
  map(data_);
  std::memcpy(memory_at(code_.range).data(), bytes_.data(), bytes_.size());
  const int protection = PROT_EXEC | (code_.may_change ? kReadWrite : PROT_READ);
  require(sys::call(SYS_mprotect, base, code_.range.size(), protection) == 0, "mprotect");
  restore();
}

Program::~Program() {
  for (const GuestRange range : {code_.range, data_}) sys::call(SYS_munmap, range.start, range.size());
}

Registers Program::first_registers() const {
  Registers registers{
      .fs_base = data_.start.raw + 256, .gs_base = data_.start.raw + 512, .pc = code_.range.start};
  for (size_t i = 0; i < registers.general.size(); i++) registers.general[i] = (i + 1) * kOddMultiplier;
  registers[Reg::Rsp] = data_.end.raw - 64;
  registers[kResumeReg] = code_.range.start.raw + bytes_.size() - 2;
  return registers;
}

void Program::restore() const {
  if (code_.may_change) std::memcpy(memory_at(code_.range).data(), bytes_.data(), bytes_.size());
  const std::span words(reinterpret_cast<uint64_t*>(data_.start.raw), data_.size() / sizeof(uint64_t));
  for (size_t i = 0; i < words.size(); i++) words[i] = ~i * kOddMultiplier;
}

std::unique_ptr<Tracee> Program::start_natively() const {
  restore();
  auto tracee = std::make_unique<Tracee>([] {
    VectorState vectors(host_cpu());
    asm volatile("xrstor64 (%0); int3"
                 :
                 : "r"(vectors.area().data()), "a"(host_cpu().xsave_mask), "d"(0)
                 : "memory");
  });
  tracee->set_registers(first_registers());
  return tracee;
}

std::vector<GuestRange> Program::writable_ranges() const {
  return code_.may_change ? std::vector{data_, code_.range} : std::vector{data_};
}

Snapshot Program::snapshot(const Tracee& tracee) const {
  Snapshot snapshot = tracee.snapshot();
  for (const GuestRange range : writable_ranges()) snapshot.memory_digest += digest(tracee.read(range));
  return snapshot;
}

Snapshot Program::snapshot(const GuestThread& thread, const Stop& stop) const {
  Snapshot snapshot = thread.snapshot(stop);
  for (const GuestRange range : writable_ranges()) snapshot.memory_digest += digest(memory_at(range));
  return snapshot;
}

}  // namespace skidless::engine::test
