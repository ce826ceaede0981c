// Something for each query to find.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct pair {
  int low, high;
};
int stock;
char* kept;
void* aligned;

long factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
double half(double x, const char* why) { return x / 2; }
struct pair around(int x) { return (struct pair){x - 1, x + 1}; }

void restock(int count) {
  stock = count;  // stores
}

int main(void) {
  factorial(3);
  half(5, "to share");
  around(7);
  for (int i = 0; i < 3; i++) {
    restock(i / 2 * 10);  // in the loop
  }
  int ends[2];
  pipe(ends);
  write(ends[1], "\x2a\0\0", 4);
  read(ends[0], &stock, 4);  // reads

  kept = malloc(40);  // allocates
  free(kept);         // frees
  char* again = realloc(NULL, 36);  // gets it again
  kept += 8;
  write(1, "half a ", 7);
  write(1, "line <&>\n", 9);  // ends the line
  for (int i = 0; i < 3000; i++) free(malloc(100));
  posix_memalign(&aligned, 256, 5000);  // aligns
  void* shrunk = realloc(aligned, 600);  // shrinks
  return again + 8 != kept || shrunk != aligned;
}
