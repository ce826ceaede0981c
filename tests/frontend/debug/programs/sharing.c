// Threads share data in each way that is right. With an argument, they also do so in one that is not.
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { kThreads = 3 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static sem_t semaphore;
static atomic_flag spin;
static int ends[2], races;
static long by_mutex, by_rwlock, by_once, by_semaphore, by_spin, by_pipe, by_barrier[kThreads];
static char neighbours[kThreads];
long unguarded;

static void set_up(void) { by_once = 1; }

void visit(long own, int round) { neighbours[own] += round; }

static void* work(void* argument) {
  const long own = (long)argument;
  for (int round = 0; round < 100; round++) visit(own, round);
  if (races && own == 0) unguarded = 1;      // writes unguarded
  if (races && own == 1) visit(own, unguarded);  // reads unguarded
  pthread_once(&once, set_up);
  while (atomic_flag_test_and_set(&spin)) continue;
  by_spin += by_once;
  atomic_flag_clear_explicit(&spin, memory_order_release);
  sem_wait(&semaphore);
  by_semaphore++;
  sem_post(&semaphore);
  pthread_rwlock_wrlock(&rwlock);
  by_rwlock++;
  pthread_rwlock_unlock(&rwlock);
  by_barrier[own] = 1;
  pthread_barrier_wait(&barrier);
  long* block = malloc(sizeof *block);
  *block = by_barrier[(own + 1) % kThreads];
  char token;
  read(ends[0], &token, 1);
  by_pipe += *block;
  write(ends[1], &token, 1);
  free(block);
  pthread_mutex_lock(&mutex);
  by_mutex++;
  pthread_cond_broadcast(&changed);
  while (by_mutex % kThreads != 0) pthread_cond_wait(&changed, &mutex);
  pthread_mutex_unlock(&mutex);
  return NULL;
}

int main(int argc, char** argv) {
  races = argc > 1;
  pipe(ends);
  write(ends[1], "", 1);
  sem_init(&semaphore, 0, 1);
  pthread_barrier_init(&barrier, NULL, kThreads);
  // The second round has the first one's stacks.
  for (int round = 0; round < 2; round++) {
    pthread_t threads[kThreads];
    for (long i = 0; i < kThreads; i++) pthread_create(&threads[i], NULL, work, (void*)i);
    for (int i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
  }
  return by_mutex + by_rwlock + by_semaphore + by_spin + by_pipe != 10 * kThreads;
}
