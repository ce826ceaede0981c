#include "common/cpuid/extensions.h"

#include <algorithm>
#include <string_view>

#include "common/cpuid/cpuid.h"

namespace skidless::x86 {
namespace {

using Cpuid = CpuidResult (*)(uint32_t leaf, uint32_t subleaf);

struct Extension {
  std::string_view name;
  int bit;
  // The components that the kernel must have enabled in XCR0.
  uint32_t needs = 0;
};

constexpr uint32_t kYmm = 0x6;
constexpr uint32_t kZmm = 0xe6;

// Left out: hints such as ERMS; AMX, which a recording refuses; and rdrand and its kin, whose results a
// replay takes from the trace.
// clang-format off
constexpr Extension kLeaf1Ecx[] = {
    {"pni", 0}, {"pclmulqdq", 1}, {"ssse3", 9}, {"fma", 12, kYmm}, {"cx16", 13}, {"sse4_1", 19}, {"sse4_2", 20},
    {"movbe", 22}, {"popcnt", 23}, {"aes", 25}, {"xsave", 26}, {"avx", 28, kYmm}, {"f16c", 29, kYmm}};
constexpr Extension kLeaf7Ebx[] = {
    {"fsgsbase", 0}, {"bmi1", 3}, {"avx2", 5, kYmm}, {"bmi2", 8}, {"avx512f", 16, kZmm}, {"avx512dq", 17, kZmm},
    {"adx", 19}, {"avx512ifma", 21, kZmm}, {"clflushopt", 23}, {"clwb", 24}, {"avx512cd", 28, kZmm},
    {"sha_ni", 29}, {"avx512bw", 30, kZmm}, {"avx512vl", 31, kZmm}};
constexpr Extension kLeaf7Ecx[] = {
    {"avx512vbmi", 1, kZmm}, {"ospke", 4}, {"waitpkg", 5}, {"avx512_vbmi2", 6, kZmm}, {"gfni", 8},
    {"vaes", 9, kYmm}, {"vpclmulqdq", 10, kYmm}, {"avx512_vnni", 11, kZmm}, {"avx512_bitalg", 12, kZmm},
    {"avx512_vpopcntdq", 14, kZmm}, {"movdiri", 27}, {"movdir64b", 28}};
constexpr Extension kLeaf7Edx[] = {{"avx512_vp2intersect", 8, kZmm}, {"serialize", 14}, {"avx512_fp16", 23, kZmm}};
constexpr Extension kLeaf7Subleaf1Eax[] = {{"avx_vnni", 4, kYmm}, {"avx512_bf16", 5, kZmm}};
constexpr Extension kXsaveEax[] = {{"xsaveopt", 0}, {"xsavec", 1}};
constexpr Extension kExtended1Ecx[] = {
    {"lahf_lm", 0}, {"abm", 5}, {"sse4a", 6}, {"misalignsse", 7}, {"xop", 11, kYmm}, {"fma4", 16, kYmm},
    {"tbm", 21}, {"mwaitx", 29}};
constexpr Extension kExtended8Ebx[] = {{"clzero", 0}, {"rdpru", 4}};
// clang-format on

std::vector<std::string> extensions_in(Cpuid cpuid, uint64_t components) {
  std::vector<std::string> names;
  const auto add = [&](uint32_t leaf, uint32_t subleaf, uint32_t CpuidResult::*word,
                       std::span<const Extension> list) {
    if (leaf > cpuid(leaf & kExtendedLeaves, 0).eax) return;
    const uint32_t bits = cpuid(leaf, subleaf).*word;
    for (const Extension& extension : list) {
      if ((bits >> extension.bit & 1) != 0 && (extension.needs & ~components) == 0)
        names.emplace_back(extension.name);
    }
  };
  add(1, 0, &CpuidResult::ecx, kLeaf1Ecx);
  add(7, 0, &CpuidResult::ebx, kLeaf7Ebx);
  add(7, 0, &CpuidResult::ecx, kLeaf7Ecx);
  add(7, 0, &CpuidResult::edx, kLeaf7Edx);
  add(7, 1, &CpuidResult::eax, kLeaf7Subleaf1Eax);
  add(0xd, 1, &CpuidResult::eax, kXsaveEax);
  add(kExtendedLeaves + 1, 0, &CpuidResult::ecx, kExtended1Ecx);
  add(kExtendedLeaves + 8, 0, &CpuidResult::ebx, kExtended8Ebx);
  return names;
}

}  // namespace

std::vector<std::string> shown_extensions(bool portable_cpu) {
  if (portable_cpu) return extensions_in(portable_cpuid, kPortableComponents);
  const Result<HostCpu> host = HostCpu::probe();
  return extensions_in(guest_cpuid, host ? host->xsave_mask : 0);
}

std::vector<std::string> missing_extensions(std::span<const std::string> names) {
  const std::vector<std::string> present = shown_extensions(false);
  std::vector<std::string> missing;
  for (const std::string& name : names) {
    if (std::ranges::find(present, name) == present.end()) missing.push_back(name);
  }
  return missing;
}

}  // namespace skidless::x86
