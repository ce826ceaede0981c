// Crashes on a pointer that was overwritten long before: by itself, by another thread, by code that it
// has generated, or by the kernel.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int answer = 42;
static struct {
  long cells[4];
  int* pointer;
} table = {.pointer = &answer};
static volatile long busy;

static void work(void) {
  for (int i = 0; i < 3000000; i++) busy += i;
}

static void* fill(void* count) {
  long* cells = table.cells;
  for (long i = 0; i < (long)count; i++) {
    cells[i] = 16;  // guilty
  }
  return NULL;
}

static void run_generated_code(void) {
  // nop; mov %rsi, (%rdi); ret
  static const unsigned char store[] = {0x90, 0x48, 0x89, 0x37, 0xc3};
  void* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, store, sizeof store);
  for (int i = 0; i < 5; i++) ((void (*)(long*, long))code)((long*)&table + i, 16);  // calls the guilty code
}

static void read_too_much(void) {
  int ends[2];
  const long words[5] = {16, 16, 16, 16, 16};
  if (pipe(ends) != 0 || write(ends[1], words, sizeof words) < 0) return;
  if (read(ends[0], &table, sizeof words) < 0) return;  // asks the guilty kernel
}

int main(int argc, char** argv) {
  work();
  pthread_t thread;
  if (strcmp(argv[1], "self") == 0) fill((void*)5);
  if (strcmp(argv[1], "thread") == 0 && pthread_create(&thread, NULL, fill, (void*)5) == 0)
    pthread_join(thread, NULL);
  if (strcmp(argv[1], "jit") == 0) run_generated_code();
  if (strcmp(argv[1], "kernel") == 0) read_too_much();
  work();
  return *table.pointer;  // crashes
}
