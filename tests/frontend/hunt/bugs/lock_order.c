// Two transfers take the same two locks in opposite orders.
#include "bug.h"

static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;

static void transfer(pthread_mutex_t *first, pthread_mutex_t *second) {
  compute(100000);
  pthread_mutex_lock(first);
  pthread_mutex_lock(second);
  pthread_mutex_unlock(second);
  pthread_mutex_unlock(first);
}

static void *back(void *unused) {
  IS_FIXED ? transfer(&a, &b) : transfer(&b, &a);
  return NULL;
}

int main(void) {
  pthread_t other = start(back);
  transfer(&a, &b);
  pthread_join(other, NULL);
}
