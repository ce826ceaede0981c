__thread int calls = 76;

int twice(int x) {
  calls++;
  return 2 * x;  // in the library
}
