// Patterns whose misses are known, with the default geometry.
#include "client.h"

#include <ucontext.h>

#define CACHE(cache, operation, ...)                                                   \
  EVENT(PERF_TYPE_HW_CACHE,                                                            \
        PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
            PERF_COUNT_HW_CACHE_RESULT_MISS << 16,                                     \
        __VA_ARGS__)
#define BRANCH_MISSES(...) EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, __VA_ARGS__)

enum { LINE = 64, KIB = 1024, MIB = KIB * KIB };

static char memory[64 * MIB] __attribute__((aligned(PAGE)));

// Runs `code` with only `fd` enabled around it. It has the start of the memory in %r8, and `a` and `b` in %r9 and
// %r10. The result is the address of its label 9.
#define MEASURED(fd, a, b, code)                                                                 \
  ({                                                                                             \
    uint64_t label_;                                                                             \
    __asm__ volatile(                                                                            \
        "mov %[memory], %%r8; mov %[first], %%r9; mov %[second], %%r10; lea 9f(%%rip), %[label]\n" \
        "mov %[event], %%edi; mov %[on], %%esi; xor %%edx, %%edx; mov $16, %%eax; syscall\n" code \
        "\nmov %[event], %%edi; mov %[off], %%esi; xor %%edx, %%edx; mov $16, %%eax; syscall"     \
        : [label] "=&r"(label_)                                                                  \
        : [memory] "r"(memory), [first] "g"((long)(a)), [second] "g"((long)(b)), [event] "r"(fd), \
          [on] "i"(PERF_EVENT_IOC_ENABLE), [off] "i"(PERF_EVENT_IOC_DISABLE)                     \
        : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");                \
    label_;                                                                                      \
  })

// Reads `count` places that are `stride` apart, each three times. Only the first, at 9, can miss.
#define WALK "9: mov (%%r8), %%al; 8: mov 1(%%r8), %%al; mov 2(%%r8), %%al; add %%r10, %%r8; dec %%r9; jnz 9b\n"
// Twice, so that the second walk finds what the first has left.
#define WALK_AFTER_ANOTHER(fd, count, stride)                                                              \
  ({                                                                                                       \
    MEASURED(fd, count, stride, WALK);                                                                     \
    const uint64_t before_ = count_of(fd);                                                                 \
    MEASURED(fd, count, stride, WALK);                                                                     \
    count_of(fd) - before_;                                                                                \
  })

// Reading the count between two walks brings in a few other lines.
CASE(known_patterns) {
  enum { FEW = 8 };
  const int l1 = open_own(CACHE(L1D, READ));
  WITHIN(WALK_AFTER_ANOTHER(l1, 16 * KIB / LINE, LINE), 0, FEW);
  EQUAL(WALK_AFTER_ANOTHER(l1, 64 * KIB / LINE, LINE), 64 * KIB / LINE);
  // A set has 8 ways.
  WITHIN(WALK_AFTER_ANOTHER(l1, 4, PAGE), 0, 0);
  EQUAL(WALK_AFTER_ANOTHER(l1, 9, PAGE), 9);
  const int l2 = open_own(EVENT(PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_LL));
  WITHIN(WALK_AFTER_ANOTHER(l2, MIB / 2 / LINE, LINE), 0, FEW);
  EQUAL(WALK_AFTER_ANOTHER(l2, 2 * MIB / LINE, LINE), 2 * MIB / LINE);
  const int llc = open_own(CACHE(LL, READ));
  WITHIN(WALK_AFTER_ANOTHER(llc, 16 * MIB / LINE, LINE), 0, FEW);
  EQUAL(WALK_AFTER_ANOTHER(llc, 64 * MIB / LINE, LINE), 64 * MIB / LINE);
  const int tlb = open_own(CACHE(DTLB, READ));
  WITHIN(WALK_AFTER_ANOTHER(tlb, 1024, PAGE), 0, FEW);
  EQUAL(WALK_AFTER_ANOTHER(tlb, 4096, PAGE), 4096);

  // A thousand lines of code, twice.
  const int code = open_own(CACHE(L1I, READ));
  MEASURED(code, 2, 0, ".balign 64; 9: .rept 1000; jmp 1f; .balign 64; 1:; .endr; dec %%r9; jnz 9b");
  WITHIN(count_of(code), 2002, 2004);

  // A branch that is taken every third time is learnt, and so are calls of two functions in turn.
  const int branches = open_own(BRANCH_MISSES());
  MEASURED(branches, 100000, 0, "9: mov $3, %%ecx; 1: dec %%ecx; jnz 1b; dec %%r9; jnz 9b");
  WITHIN(count_of(branches), 1, 30);
  MEASURED(branches, 100000, 0,
           "lea -128(%%rsp), %%rsp; lea 1f(%%rip), %%rax; lea 2f(%%rip), %%rcx; jmp 9f; 1: ret; 2: ret\n"
           "9: xchg %%rax, %%rcx; call *%%rax; dec %%r9; jnz 9b; lea 128(%%rsp), %%rsp");
  WITHIN(count_of(branches), 2, 60);
  // A return that no call has announced always misses.
  const uint64_t before = count_of(branches);
  MEASURED(branches, 1000, 0,
           "lea -128(%%rsp), %%rsp; lea 1f(%%rip), %%rax; 9: push %%rax; ret; 1: dec %%r9; jnz 9b; lea 128(%%rsp), %%rsp");
  WITHIN(count_of(branches) - before, 1000, 1030);
}

static greg_t first_interrupted[NGREG];

static void note_registers(int signal, siginfo_t* info, void* context) {
  if (first_interrupted[REG_RIP] == 0)
    memcpy(first_interrupted, ((ucontext_t*)context)->uc_mcontext.gregs, sizeof first_interrupted);
}

CASE(a_signal_follows_the_load_that_missed) {
  const int fd = open_own(CACHE(LL, READ, .sample_period = 777));
  signal_with(fd, SIGIO, note_registers);
  const uint64_t load = MEASURED(fd, 1000, LINE, WALK);
  EQUAL(first_interrupted[REG_RIP], load + 3);
  EQUAL(first_interrupted[REG_R8], memory + 776 * LINE);
}

CASE(samples_are_of_the_loads_that_missed) {
  enum { PERIOD = 37, LINES = 10000 };
  const int fd = open_own(CACHE(L1D, READ, .sample_period = PERIOD, .precise_ip = 2,
                                .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC));
  const Ring ring = map_ring(fd, 8);
  const uint64_t load = MEASURED(fd, LINES, LINE, WALK);
  int samples = 0;
  for (Record record; take_record(ring, PERF_RECORD_SAMPLE, &record);) {
    CHECK(record.header.misc & PERF_RECORD_MISC_EXACT_IP);
    EQUAL(record.words[0], load);
    samples++;
    EQUAL(record.words[1], memory + samples * PERIOD * LINE);
    const union perf_mem_data_src source = {record.words[3]};
    EQUAL(record.words[2], 250);
    EQUAL(source.mem_op, PERF_MEM_OP_LOAD);
    EQUAL(source.mem_lvl, PERF_MEM_LVL_LOC_RAM | PERF_MEM_LVL_HIT);
    EQUAL(!!(source.mem_dtlb & PERF_MEM_TLB_MISS), record.words[1] % PAGE == 0);
  }
  EQUAL(samples, LINES / PERIOD);
}

// Of each lap's three branches, only the one at 9 depends on the data.
#define TOSSES \
  "1: cmpb $0, (%%r8); 9: je 2f; nop; 2: test %%r9, %%r9; js 3f; nop; 3: inc %%r8; dec %%r9; jnz 1b"

static void toss_coins(int count) {
  for (int i = 0; i < count; i++) memory[i] = random() >> 16 & 1;
}

CASE(samples_are_of_the_branches_that_missed) {
  const int fd = open_own(BRANCH_MISSES(.sample_period = 50, .precise_ip = 2, .sample_type = PERF_SAMPLE_IP));
  const Ring ring = map_ring(fd, 8);
  toss_coins(100000);
  const uint64_t branch = MEASURED(fd, 100000, 0, TOSSES);
  int samples = 0;
  int of_branch = 0;
  for (Record record; take_record(ring, PERF_RECORD_SAMPLE, &record); samples++) of_branch += record.words[0] == branch;
  WITHIN(count_of(fd), 48000, 53000);
  EQUAL(samples, (count_of(fd) - 1) / 50);
  WITHIN(of_branch, samples * 97 / 100, samples);
}

CASE(a_rep_overflows_many_times) {
  const int fd = open_own(CACHE(L1D, WRITE, .sample_period = 1000, .precise_ip = 2, .sample_type = PERF_SAMPLE_IP));
  const Ring ring = map_ring(fd, 1);
  const uint64_t rep = MEASURED(fd, MIB, 0, "mov %%r8, %%rdi; mov %%r9, %%rcx; 9: rep stosb");
  EQUAL(count_of(fd), MIB / LINE);
  int samples = 0;
  for (Record record; take_record(ring, PERF_RECORD_SAMPLE, &record); samples++) EQUAL(record.words[0], rep);
  EQUAL(samples, MIB / LINE / 1000);
}

// Zen's misses of L1, by loads and by stores.
CASE(a_sum_of_events_overflows_on_time) {
  const int fd = open_own(EVENT(PERF_TYPE_RAW, 0xe860, .sample_period = 101, .sample_type = PERF_SAMPLE_READ));
  const Ring ring = map_ring(fd, 1);
  MEASURED(fd, 5000, 0, "9: mov (%%r8), %%al; mov %%al, 64(%%r8); add $128, %%r8; dec %%r9; jnz 9b");
  int samples = 0;
  for (Record record; take_record(ring, PERF_RECORD_SAMPLE, &record); samples++) EQUAL(record.words[0], (samples + 1) * 101);
  EQUAL(samples, 10000 / 101);
}

static long number_in_event(const char* name, const char* term) {
  char text[256];
  snprintf(text, sizeof text, "/sys/bus/event_source/devices/cpu/events/%s", name);
  memset(text + read(open(text, O_RDONLY), text, 64), 0, 1);
  return atol(strstr(text, term) + strlen(term));
}

// The dearest instruction of the walk misses everything.
CASE(estimated_cycles_overflow_on_time) {
  enum { PERIOD = 10007, DEAREST = 1 + 80 + 20 };
  const int fd = open_own(EVENT(PERF_TYPE_RAW, 0, .config2 = number_in_event("estimated-cycles", "skidless_event=") << 8,
                                .sample_period = PERIOD, .sample_type = PERF_SAMPLE_READ));
  const Ring ring = map_ring(fd, 2);
  MEASURED(fd, 10000, PAGE, WALK);
  long samples = 0;
  for (Record record; take_record(ring, PERF_RECORD_SAMPLE, &record);) {
    samples++;
    WITHIN(record.words[0], samples * PERIOD, samples * PERIOD + DEAREST);
  }
  WITHIN(samples, 100, 105);
}

CASE(branch_stacks_have_the_mispredictions) {
  const int fd = open_own(BRANCHES(.sample_period = 1009, .sample_type = PERF_SAMPLE_BRANCH_STACK,
                                   .branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY));
  const Ring ring = map_ring(fd, 64);
  toss_coins(100000);
  const uint64_t branch = MEASURED(fd, 100000, 0, TOSSES);
  int seen[2] = {0};
  int missed[2] = {0};
  for (Record record; take_record(ring, PERF_RECORD_SAMPLE, &record);) {
    const struct perf_branch_entry* entries = (void*)&record.words[1];
    for (uint64_t i = 0; i < record.words[0]; i++) {
      EQUAL(entries[i].mispred + entries[i].predicted, 1);
      seen[entries[i].from == branch]++;
      missed[entries[i].from == branch] += entries[i].mispred;
    }
  }
  WITHIN(seen[1], 2500, 4000);
  WITHIN(100 * missed[1] / seen[1], 45, 55);
  WITHIN(100 * missed[0] / seen[0], 0, 2);
}
