#include "base/text.h"
#include "runtime/guest/overlay/cpu_info.h"

namespace skidless::guest {
namespace {

using x86::CpuidResult;

struct FeatureWord {
  uint32_t leaf;
  uint32_t subleaf;
  uint32_t CpuidResult::*word;
  // From bit 0 on, eight to a line. The kernel prints no name for a dash.
  std::string_view names;
};

// clang-format off
constexpr FeatureWord kWords[] = {
    {1, 0, &CpuidResult::edx,
     "fpu vme de pse tsc msr pae mce "
     "cx8 apic - sep mtrr pge mca cmov "
     "pat pse36 pn clflush - dts acpi mmx "
     "fxsr sse sse2 ss ht tm ia64 pbe"},
    {x86::kExtendedLeaves + 1, 0, &CpuidResult::edx,
     "- - - - - - - - "
     "- - - syscall - - - - "
     "- - - mp nx - mmxext - "
     "- fxsr_opt pdpe1gb rdtscp - lm 3dnowext 3dnow"},
    {1, 0, &CpuidResult::ecx,
     "pni pclmulqdq dtes64 monitor ds_cpl vmx smx est "
     "tm2 ssse3 cid sdbg fma cx16 xtpr pdcm "
     "- pcid dca sse4_1 sse4_2 x2apic movbe popcnt "
     "tsc_deadline_timer aes xsave - avx f16c rdrand hypervisor"},
    {x86::kExtendedLeaves + 1, 0, &CpuidResult::ecx,
     "lahf_lm cmp_legacy svm extapic cr8_legacy abm sse4a misalignsse "
     "3dnowprefetch osvw ibs xop skinit wdt - lwp "
     "fma4 tce - nodeid_msr - tbm topoext perfctr_core "
     "perfctr_nb - bpext ptsc perfctr_llc mwaitx"},
    {7, 0, &CpuidResult::ebx,
     "fsgsbase tsc_adjust sgx bmi1 hle avx2 - smep "
     "bmi2 erms invpcid rtm cqm - mpx rdt_a "
     "avx512f avx512dq rdseed adx smap avx512ifma - clflushopt "
     "clwb intel_pt avx512pf avx512er avx512cd sha_ni avx512bw avx512vl"},
    {0xd, 1, &CpuidResult::eax, "xsaveopt xsavec xgetbv1 xsaves"},
    {7, 1, &CpuidResult::eax,
     "- - - - avx_vnni avx512_bf16 lass - "
     "- - - - - - - - "
     "- fred lkgs - - amx_fp16 - avx_ifma "
     "- - lam"},
    {x86::kExtendedLeaves + 8, 0, &CpuidResult::ebx,
     "clzero irperf xsaveerptr - rdpru - - - "
     "- wbnoinvd"},
    {7, 0, &CpuidResult::ecx,
     "- avx512vbmi umip pku ospke waitpkg avx512_vbmi2 user_shstk "
     "gfni vaes vpclmulqdq avx512_vnni avx512_bitalg tme avx512_vpopcntdq - "
     "la57 - - - - - rdpid - "
     "bus_lock_detect cldemote - movdiri movdir64b enqcmd sgx_lc"},
    {7, 0, &CpuidResult::edx,
     "- - avx512_4vnniw avx512_4fmaps fsrm - - - "
     "avx512_vp2intersect - md_clear - - - serialize - "
     "tsxldtrk - pconfig arch_lbr ibt - amx_bf16 avx512_fp16 "
     "amx_tile amx_int8 - - flush_l1d arch_capabilities"},
    {x86::kExtendedLeaves + 0x21, 0, &CpuidResult::eax,
     "- - - - - - - - "
     "- - - - - - - - "
     "- - - - - - - avx512_bmm"}};
// clang-format on

}  // namespace

std::vector<std::string_view> cpu_flags(const CpuidFunction& cpuid) {
  const uint32_t last_basic = cpuid(0, 0).eax;
  const uint32_t last_extended = cpuid(x86::kExtendedLeaves, 0).eax;
  std::vector<std::string_view> flags;
  for (const FeatureWord& word : kWords) {
    if (word.leaf > (word.leaf >= x86::kExtendedLeaves ? last_extended : last_basic)) continue;
    uint32_t bits = cpuid(word.leaf, word.subleaf).*word.word;
    for (std::string_view names = word.names; !names.empty(); bits >>= 1) {
      if (const std::string_view name = take_until(names, ' '); (bits & 1) != 0 && name != "-")
        flags.push_back(name);
    }
  }
  return flags;
}

}  // namespace skidless::guest
