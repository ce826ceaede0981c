// A reader takes the pointer under the lock, and follows it after it has let go.
#include "bug.h"

struct session {
  long id;
};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct session *current;

static void *read_session(void *unused) {
  pthread_mutex_lock(&lock);
  volatile struct session *session = current;
  if (!IS_FIXED) pthread_mutex_unlock(&lock);
  // free puts its own data there.
  if (session) CHECK(session->id == 42);
  if (IS_FIXED) pthread_mutex_unlock(&lock);
  return NULL;
}

int main(void) {
  current = malloc(sizeof *current);
  current->id = 42;
  pthread_t reader = start(read_session);
  usleep(2000);
  pthread_mutex_lock(&lock);
  free(current);
  current = NULL;
  pthread_mutex_unlock(&lock);
  pthread_join(reader, NULL);
}
