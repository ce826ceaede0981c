// The simulated events under stat and compare.
#include "frontend/cli/stat_test.h"

namespace skidless::test {
namespace {

class Models : public StatTest {
 protected:
  // `code` has 4 MiB of memory at %rbx, which starts a page.
  std::string program_of(const std::string& code) const {
    return dir.assemble("program", "lea memory(%rip), %rbx\n" + code +
                                       "\nmov $231, %eax; xor %edi, %edi; syscall\n"
                                       ".bss; .balign 4096; memory: .skip 4 << 20");
  }
  json counts_of(const std::string& code, const std::string& events, const Argv& options = {}) const {
    const Outcome outcome = run(counted({program_of(code)}, Argv{"-e", events} + options));
    EXPECT_EQ(outcome.exit_status, 0) << outcome;
    return report().at("counts");
  }
  uint64_t count_of(const std::string& code, const std::string& event, const Argv& options = {}) const {
    return counts_of(code, event, options).at(event);
  }
};

// Ten walks over 1,024 lines.
constexpr const char* kWalks =
    "mov $10, %edx; 1: xor %ecx, %ecx; 2: mov (%rbx,%rcx), %al; add $64, %ecx; cmp $65536, %ecx; jne 2b;"
    "dec %edx; jnz 1b";

TEST_F(Models, TakeTheirGeometryFromTheOption) {
  const std::string events = "L1-dcache-load-misses,LLC-loads,LLC-load-misses,dTLB-load-misses";
  const auto expected = [](int l1, int l2, int llc, int tlb) {
    return json{{"L1-dcache-load-misses", l1},
                {"LLC-loads", l2},
                {"LLC-load-misses", llc},
                {"dTLB-load-misses", tlb}};
  };
  EXPECT_EQ(counts_of(kWalks, events), expected(10240, 1024, 1024, 16));
  EXPECT_EQ(report()["model"]["l1d"], "32K:8");
  EXPECT_EQ(report()["modelled"].size(), 4);
  EXPECT_EQ(counts_of(kWalks, events, {"--model", "l1d=96K:12"}), expected(1024, 1024, 1024, 16));
  EXPECT_EQ(counts_of(kWalks, events, {"--model", "l2=32K,dtlb=15:15"}), expected(10240, 10240, 1024, 160));
  EXPECT_EQ(counts_of(kWalks, events, {"--model", "l2=32K", "--model", "llc=48K:3"}),
            expected(10240, 10240, 10240, 16));
  EXPECT_EQ(report()["model"]["llc"], "48K:3");
}

TEST_F(Models, RefuseABadGeometryBeforeTheRun) {
  const std::pair<const char*, const char*> cases[] = {{"l1d=48K", "use l1d=32K:8"},
                                                       {"l1d=32K:0", "from 1 to 256"},
                                                       {"l2=big", "whole number"},
                                                       {"llc=2G:16", "to 1G"},
                                                       {"l3=8M", "llc"},
                                                       {"", "no part of that name"},
                                                       {"l1i=64:1", "from 128"},
                                                       {"history=64", "from 0 to 63"},
                                                       {"branches=1000", "power of two"}};
  for (const auto& [setting, message] : cases) {
    const Outcome outcome = run(skidless({"stat", "--model", setting, "--", "echo", "ran"}));
    EXPECT_EQ(outcome.exit_status, 125) << setting;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Models, CountAnAccessOnceAndAStringByItsLines) {
  EXPECT_EQ(count_of("mov 60(%rbx), %rax; mov (%rbx), %al; mov 64(%rbx), %al", "L1-dcache-load-misses"), 1);
  EXPECT_EQ(counts_of("incl (%rbx); prefetcht0 64(%rbx); clflush 128(%rbx)",
                      "L1-dcache-load-misses,L1-dcache-store-misses"),
            (json{{"L1-dcache-load-misses", 1}, {"L1-dcache-store-misses", 0}}));
  EXPECT_EQ(counts_of("mov %rbx, %rsi; lea 0x100001(%rbx), %rdi; mov $6400, %ecx; rep movsb",
                      "L1-dcache-load-misses,L1-dcache-store-misses"),
            (json{{"L1-dcache-load-misses", 100}, {"L1-dcache-store-misses", 101}}));
}

TEST_F(Models, CountEachLaneOfAGather) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "the CPU has no gathers";
  EXPECT_EQ(count_of("vmovdqa 1f(%rip), %ymm9; vpcmpeqd %ymm2, %ymm2, %ymm2; vpgatherdd %ymm2, "
                     "4096(%rbx,%ymm9,8), %ymm3;"
                     ".data; .balign 32; 1: .long 0, 1, 8, -8, 100, 200, 300, 301; .text",
                     "L1-dcache-load-misses"),
            1 + 6);
}

TEST_F(Models, EstimateEachInstructionByItsKind) {
  const auto cost_of_100 = [&](const std::string& instruction) {
    const auto with_laps = [&](int laps) {
      return count_of(
          fmt::format("mov ${}, %r8d; 1: mov $1, %eax; xor %edx, %edx; mov %rbx, %rdi; mov $320, %ecx; {};"
                      "dec %r8d; jnz 1b",
                      laps, instruction),
          "estimated-cycles");
    };
    return with_laps(1100) - with_laps(1000);
  };
  const uint64_t empty = cost_of_100("");
  const std::pair<const char*, int> cases[] = {{"nop", 25},
                                               {"add %eax, %edx", 50},
                                               {"add (%rbx), %edx", 100},
                                               {"imul %eax, %edx", 150},
                                               {"div %rcx", 1400},
                                               {"paddd %xmm0, %xmm1", 50},
                                               {"mulsd %xmm0, %xmm1", 125},
                                               {"sqrtps %xmm0, %xmm1", 800},
                                               {"rsqrtps %xmm0, %xmm1", 125},
                                               {"lock incl (%rbx)", 1600},
                                               {"rep stosb", 3050},
                                               {"rep stosq", 10050},
                                               {"repne scasb", 34050}};
  for (const auto& [instruction, cost] : cases)
    EXPECT_EQ(cost_of_100(instruction) - empty, cost) << instruction;
}

TEST_F(Models, CountFloatingPointByKindAndByWidth) {
  if (!__builtin_cpu_supports("fma")) GTEST_SKIP() << "the CPU has no FMA";
  const json expected{{"fp-add-ops", 1 + 4 + 4}, {"fp-multiply-ops", 8},      {"fp-divide-ops", 1 + 2},
                      {"fp-fused-ops", 2 + 8},   {"fp-scalar-double", 1 + 2}, {"fp-scalar-single", 1 + 1},
                      {"fp-128-double", 1},      {"fp-128-single", 1 + 1},    {"fp-256-double", 2},
                      {"fp-256-single", 1},      {"fp-512-double", 0}};
  std::string events;
  for (const auto& [event, count] : expected.items()) events += (events.empty() ? "" : ",") + event;
  EXPECT_EQ(
      counts_of("addsd %xmm0, %xmm1; subps (%rbx), %xmm1; haddps %xmm0, %xmm1; vmulps %ymm0, %ymm1, %ymm2;"
                "vdivss %xmm0, %xmm1, %xmm2; sqrtpd %xmm0, %xmm1; vfmadd231sd %xmm0, %xmm1, %xmm2;"
                "vfnmsub132pd %ymm0, %ymm1, %ymm2; maxss %xmm0, %xmm1;"
                "xorps %xmm0, %xmm1; paddd %xmm0, %xmm1; cvtsi2sd %eax, %xmm0; fld1; fadd %st, %st",
                events),
      expected);
}

TEST_F(Models, StartEmptyInEachProcess) {
  const std::string read = "mov (%rbx), %al;";
  EXPECT_EQ(count_of(read + "mov $57, %eax; syscall;" + read +
                         "mov $61, %eax; mov $-1, %rdi; xor %esi, %esi; xor %edx, %edx;"
                         "xor %r10d, %r10d; syscall",
                     "L1-dcache-load-misses"),
            2);
}

TEST_F(Models, RepeatHoweverTheCodeIsCached) {
  const auto counts_with = [&](const Argv& options) {
    const Argv command{"sh", "-c", "seq 3000 | sort -R --random-source=/bin/sh | gzip | cksum"};
    EXPECT_EQ(run(counted(command, Argv{"--hermetic", "-e",
                                        "cache-misses,L1-dcache-load-misses,branch-misses,estimated-cycles"} +
                                       options))
                  .exit_status,
              0);
    return report().at("counts");
  };
  const json first = counts_with({});
  EXPECT_GT(first["branch-misses"], 10000);
  for (const Argv& options :
       {Argv{}, Argv{"--code-cache", "128K"}, Argv{"--per-thread"}, Argv{"--by-function"}})
    EXPECT_EQ(counts_with(options), first) << options.size();
  std::map<std::string, uint64_t> sums;
  const json whole = report();
  for (const json& function : whole.at("functions")) {
    EXPECT_NE(function["name"], "[unattributed]");
    for (const auto& [event, count] : function["counts"].items()) sums[event] += count.get<uint64_t>();
  }
  EXPECT_EQ(json(sums), first);
}

TEST_F(Models, FailTheGateForAWorseLayoutOfMemory) {
  const auto take = [&](const std::string& name, int stride, const Argv& options) {
    counts_of(fmt::format("mov $16384, %ecx; 1: mov (%rbx), %al; add ${}, %rbx; loop 1b", stride),
              "instructions,estimated-cycles", options);
    return dir.write(name, read_file(report_path));
  };
  const std::string dense = take("dense.json", 4, {});
  const Outcome outcome =
      run(skidless({"compare", "--threshold", "50%", dense, take("sparse.json", 256, {"--model", "l2=2M"})}));
  EXPECT_EQ(outcome.exit_status, 1) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("estimated-cycles (modelled)  <- past the threshold"));
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("the model settings differ in l2"));
}

}  // namespace
}  // namespace skidless::test
