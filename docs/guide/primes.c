// The tutorial's program. usage: primes LIMIT KEEP
// Counts the primes below LIMIT, and keeps the first KEEP of them. It has a bug, which the tutorial finds.
#include <stdio.h>
#include <stdlib.h>

static struct {
  long first[8];
  const char *label;
} report = {.label = "primes"};

static int is_prime(long n) {
  for (long d = 2; d * d <= n; d++)
    if (n % d == 0) return 0;
  return 1;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  long limit = atol(argv[1]), keep = atol(argv[2]), found = 0;
  for (long n = 2; n < limit; n++) {
    if (!is_prime(n)) continue;
    if (found < keep) report.first[found] = n;
    found++;
  }
  printf("%ld %s\n", found, report.label);
  return 0;
}
