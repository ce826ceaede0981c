#include "client.h"

#include <papi.h>

static int start_papi(void) {
  int set = PAPI_NULL;
  EQUAL(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
  EQUAL(PAPI_create_eventset(&set), PAPI_OK);
  EQUAL(PAPI_add_event(set, PAPI_TOT_INS), PAPI_OK);
  EQUAL(PAPI_add_event(set, PAPI_BR_INS), PAPI_OK);
  return set;
}

CASE(counts) {
  const int set = start_papi();
  long long values[3][2];
  for (int i = 0; i < 3; i++) {
    PAPI_start(set);
    spin(1 + 1000000 * i);
    PAPI_stop(set, values[i]);
  }
  WITHIN(values[1][0], 2000000, 2010000);
  EQUAL(values[2][0] - values[1][0], 2000000);
  EQUAL(values[2][1] - values[1][1], 1000000);
}

CASE(branch_outcomes) {
  int set = PAPI_NULL;
  EQUAL(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
  EQUAL(PAPI_create_eventset(&set), PAPI_OK);
  EQUAL(PAPI_add_events(set, (int[]){PAPI_BR_TKN, PAPI_BR_NTK, PAPI_BR_CN}, 3), PAPI_OK);
  long long values[3][3];
  for (int i = 0; i < 3; i++) {
    PAPI_start(set);
    branch_both_ways(1 + 1000000 * i);
    PAPI_stop(set, values[i]);
  }
  EQUAL(values[2][0] - values[1][0], 2000000);
  EQUAL(values[2][1] - values[1][1], 2000000);
  EQUAL(values[2][2] - values[1][2], 4000000);
}

static int start_with(int event) {
  int set = PAPI_NULL;
  EQUAL(PAPI_create_eventset(&set), PAPI_OK);
  const int added = PAPI_add_event(set, event);
  if (added != PAPI_OK) fprintf(stderr, "the preset %#x\n", event);
  EQUAL(added, PAPI_OK);
  EQUAL(PAPI_start(set), PAPI_OK);
  return set;
}

static long long finish(int set) {
  long long value = -1;
  EQUAL(PAPI_stop(set, &value) | PAPI_cleanup_eventset(set) | PAPI_destroy_eventset(&set), PAPI_OK);
  return value;
}

CASE(every_preset_can_be_added) {
  EQUAL(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
  int added = 0;
  for (int event = PAPI_PRESET_MASK; event < (int)PAPI_PRESET_MASK + PAPI_MAX_PRESET_EVENTS; event++) {
    if (PAPI_query_event(event) != PAPI_OK) continue;
    WITHIN(finish(start_with(event)), 0, 1000000);
    added++;
  }
  WITHIN(added, 23, PAPI_MAX_PRESET_EVENTS);
}

CASE(misses) {
  enum { LINES = 100000 };
  static volatile char lines[LINES][64] __attribute__((used));
  EQUAL(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
  for (const int* event = (const int[]){PAPI_L1_DCM, PAPI_L2_DCM, 0}; *event != 0; event++) {
    const int set = start_with(*event);
    for (int i = 0; i < LINES; i++) lines[i][0] = 1;
    WITHIN(finish(set), LINES, LINES + 300);
  }
  const int set = start_with(PAPI_BR_MSP);
  for (uint64_t i = 0, x = 1; i < 100000; i++) {
    x = x * 6364136223846793005 + 1;
    __asm__ volatile("test %0, %0; js 1f; nop; 1:" : : "r"(x));
  }
  WITHIN(finish(set), 48000, 53000);
}

CASE(flops) {
  EQUAL(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
  const int set = start_with(PAPI_query_event(PAPI_DP_OPS) == PAPI_OK ? PAPI_DP_OPS : PAPI_FP_OPS);
  for (int i = 0; i < 1000; i++) __asm__ volatile("addpd %%xmm0, %%xmm1; mulsd %%xmm0, %%xmm1" : : : "xmm1");
  EQUAL(finish(set), 3000);
}

static int overflows;

static void on_overflow(int set, void* address, long long vector, void* context) { overflows++; }

CASE(overflow) {
  const int set = start_papi();
  long long values[2];
  EQUAL(PAPI_overflow(set, PAPI_TOT_INS, 1000000, 0, on_overflow), PAPI_OK);
  PAPI_start(set);
  spin(50250000);
  PAPI_stop(set, values);
  EQUAL(overflows, 100);
  WITHIN(values[0], 100500000, 100999999);
}
