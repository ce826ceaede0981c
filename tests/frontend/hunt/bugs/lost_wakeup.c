// The waiter looks at the flag before it takes the lock, so the signal can come in between.
#include "bug.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile int is_ready;

static void *produce(void *unused) {
  compute(300000);
  pthread_mutex_lock(&lock);
  is_ready = 1;
  pthread_cond_signal(&changed);
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(void) {
  pthread_t producer = start(produce);
  if (!is_ready) {
    pthread_mutex_lock(&lock);
    do {
      if (IS_FIXED && is_ready) break;
      pthread_cond_wait(&changed, &lock);
    } while (!is_ready);
    pthread_mutex_unlock(&lock);
  }
  pthread_join(producer, NULL);
}
