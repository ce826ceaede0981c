// main calls `busy` through `often` nine times as much as through `seldom`.
static volatile long sink;

__attribute__((noinline)) void busy(long laps) {
  while (laps-- > 0) sink += laps;
}

__attribute__((noinline)) void often(void) {
  for (int i = 0; i < 9000; i++) busy(1000);
}

__attribute__((noinline)) void seldom(void) {
  for (int i = 0; i < 1000; i++) busy(1000);
}

int main(void) {
  often();
  seldom();
  return 0;
}
