// The balance is checked under the lock and changed under the lock, but not under the same hold of it.
#include "bug.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int balance = 100;

static void *withdraw(void *unused) {
  compute(100000);
  pthread_mutex_lock(&lock);
  int is_covered = balance >= 70;
  if (!IS_FIXED) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
  }
  if (is_covered) balance -= 70;
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(void) {
  pthread_t other = start(withdraw);
  withdraw(NULL);
  pthread_join(other, NULL);
  CHECK(balance == 30);
}
