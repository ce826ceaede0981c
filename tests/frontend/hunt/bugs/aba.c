// A lock-free stack. While one pop has read its node's successor, another thread pops both and pushes
// the first back. The fix counts the changes in the word that is compared.
#include "bug.h"

enum { NODES = 3, NONE = 0xff };
static volatile unsigned next[NODES] = {1, 2, NONE};
static atomic_uint top;
static atomic_int owners[NODES];

static unsigned successor(unsigned old, unsigned node) { return IS_FIXED ? (old | 0xff) + 1 + node : node; }

static unsigned pop(void) {
  unsigned old = top;
  while ((old & 0xff) != NONE && !atomic_compare_exchange_weak(&top, &old, successor(old, next[old & 0xff]))) continue;
  unsigned node = old & 0xff;
  CHECK(node != NONE && owners[node]++ == 0);
  return node;
}

static void push(unsigned node) {
  owners[node]--;
  unsigned old = top;
  do next[node] = old & 0xff;
  while (!atomic_compare_exchange_weak(&top, &old, successor(old, node)));
}

static void *keep_the_second(void *unused) {
  unsigned first = pop();
  pop();
  push(first);
  return NULL;
}

int main(void) {
  pthread_t other = start(keep_the_second);
  pop();
  pthread_join(other, NULL);
  pop();
}
