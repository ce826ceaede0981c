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
