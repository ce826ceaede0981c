// The worker's settings are made only after it has started. It is usually slow enough.
#include "bug.h"

static const char *volatile settings;

static void *work(void *unused) {
  usleep(10000);
  return (void *)(long)settings[0];
}

int main(void) {
  if (IS_FIXED) settings = "fast";
  pthread_t worker = start(work);
  if (!IS_FIXED) settings = "fast";
  pthread_join(worker, NULL);
}
