// Pairs of programs that do one job in two ways, each pair for another reason. See pairs.py.
//     pairs            lists the pairs
//     pairs NAME 0|1   runs one side
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct Pair {
  const char* name;
  const char* sides[2];
  uint64_t (*run)(int side);
};
#define PAIR(name, first, second)                                                                 \
  static uint64_t name(int side);                                                                 \
  static const struct Pair pair_##name __attribute__((used, section("pairs"), aligned(32))) = {   \
      #name, {first, second}, name};                                                              \
  static uint64_t name(int side)

// The compiler can neither drop the value nor see through it.
#define OPAQUE(value) __asm__ volatile("" : "+r"(value) : : "memory")
#define NOINLINE __attribute__((noinline, noipa))
#define FOR(i, count) for (size_t i = 0; i < (size_t)(count); i++)

enum { KIB = 1024, MIB = KIB * KIB };

static uint64_t draw(void) {
  static uint64_t state = 88172645463325252;
  state ^= state << 13;
  state ^= state >> 7;
  return state ^= state << 17;
}

static void* filled(size_t bytes) {
  void* memory = aligned_alloc(4096, bytes);
  OPAQUE(memory);
  return memset(memory, 1, bytes);
}

static uint32_t* random_numbers(size_t count, uint32_t limit) {
  uint32_t* numbers = filled(count * 4);
  FOR(i, count) numbers[i] = draw() % limit;
  return numbers;
}

// One cycle through `count` nodes that are `stride` bytes apart.
static void** ring(size_t count, size_t stride, int is_shuffled) {
  char* nodes = filled(count * stride);
  uint32_t* order = filled(count * 4);
  FOR(i, count) {
    const size_t other = draw() % (i + 1);
    order[i] = order[is_shuffled ? other : i];
    order[is_shuffled ? other : i] = i;
  }
  FOR(i, count) *(void**)(nodes + order[i] * stride) = nodes + order[(i + 1) % count] * stride;
  return (void**)nodes;
}

static uint64_t chase(void** node, size_t steps) {
  FOR(i, steps) node = *node;
  return node != NULL;
}

static int compare_numbers(const void* a, const void* b) {
  return (*(const uint32_t*)a > *(const uint32_t*)b) - (*(const uint32_t*)a < *(const uint32_t*)b);
}

PAIR(traversal, "by rows", "by columns") {
  enum { N = 4096 };
  const volatile int* matrix = filled(sizeof(int) * N * N);
  uint64_t sum = 0;
  const size_t outer = side ? 1 : N, inner = side ? N : 1;
  FOR(i, N) FOR(j, N) sum += matrix[i * outer + j * inner];
  return sum;
}

PAIR(matrix_product, "loops i, k, j", "loops i, j, k") {
  enum { N = 256 };
  static double a[N][N], b[N][N], c[N][N];
  FOR(i, N) FOR(j, N) a[i][j] = b[j][i] = i + j;
  FOR(round, 2) FOR(i, N) {
    if (side) FOR(j, N) FOR(k, N) c[i][j] += a[i][k] * b[k][j];
    else FOR(k, N) FOR(j, N) c[i][j] += a[i][k] * b[k][j];
  }
  return c[7][9];
}

PAIR(transposition, "in tiles", "whole") {
  enum { N = 2048 };
  const int* from = filled(sizeof(int) * N * N);
  volatile int* to = filled(sizeof(int) * N * N);
  const size_t tile = side ? N : 8;
  FOR(round, 3) FOR(i, N / tile) FOR(j, N / tile) FOR(y, tile) FOR(x, tile)
    to[(j * tile + x) * N + i * tile + y] = from[(i * tile + y) * N + j * tile + x];
  return to[5];
}

PAIR(list_order, "nodes in order", "nodes shuffled") { return chase(ring(MIB, 64, side), 2 * MIB); }

PAIR(fits_l1, "a list of 16 KiB", "of 256 KiB") { return chase(ring(side ? 4096 : 256, 64, 1), 30 * MIB); }

PAIR(fits_l2, "a list of 256 KiB", "of 4 MiB") { return chase(ring(side ? 65536 : 4096, 64, 1), 10 * MIB); }

PAIR(conflicts, "32 nodes 4,160 bytes apart", "4,096 bytes apart") {
  return chase(ring(32, side ? 4096 : 4160, 1), 30 * MIB);
}

PAIR(pages, "8,192 nodes side by side", "a page apart") { return chase(ring(8192, side ? 4160 : 64, 1), 6 * MIB); }

PAIR(layout, "a structure of arrays", "an array of structures") {
  const volatile int* fields = filled(64 * MIB);
  const size_t stride = side ? 16 : 1;
  uint64_t sum = 0;
  FOR(round, 20) FOR(i, MIB) sum += fields[i * stride];
  return sum;
}

PAIR(sorted_data, "a branch on sorted data", "on unsorted data") {
  enum { N = 64 * KIB };
  uint32_t* data = random_numbers(N, 256);
  uint32_t* sorted = memcpy(filled(N * 4), data, N * 4);
  qsort(sorted, N, 4, compare_numbers);
  if (!side) data = sorted;
  uint64_t sum = 0;
  FOR(round, 300) FOR(i, N) {
    if (data[i] < 128) continue;
    sum += data[i];
    OPAQUE(sum);
  }
  return sum;
}

PAIR(branchless, "a filter without a branch", "with one") {
  enum { N = 256 * KIB };
  const uint32_t* data = random_numbers(N, 256);
  volatile uint32_t* kept = filled(N * 4);
  size_t count = 0;
  FOR(round, 80) {
    count = 0;
    if (side) FOR(i, N) {
      if (data[i] < 128) kept[count++] = data[i];
    } else FOR(i, N) {
      kept[count] = data[i];
      count += data[i] < 128;
    }
  }
  return count;
}

static NOINLINE uint64_t add(uint64_t x) { return x + 3; }
static NOINLINE uint64_t flip(uint64_t x) { return x ^ 5; }
static NOINLINE uint64_t twice(uint64_t x) { return x * 2; }
static NOINLINE uint64_t halve(uint64_t x) { return x / 2; }

PAIR(dispatch, "calls through pointers, grouped", "mixed") {
  enum { N = 256 * KIB };
  uint64_t (*const functions[])(uint64_t) = {add, flip, twice, halve};
  uint32_t* kinds = random_numbers(N, 4);
  if (!side) FOR(i, N) kinds[i] = i * 4 / N;
  uint64_t x = 1;
  FOR(round, 50) FOR(i, N) x = functions[kinds[i]](x);
  return x;
}

PAIR(inlining, "inlined", "called") {
  uint64_t x = 1;
  if (side) FOR(i, 50 * MIB) x = add(x);
  else FOR(i, 50 * MIB) {
    x += 3;
    OPAQUE(x);
  }
  return x;
}

PAIR(search, "binary, among 256", "linear") {
  enum { N = 256, KEYS = 64 * KIB };
  const uint32_t* keys = random_numbers(KEYS, 3 * N);
  static uint32_t table[N + 1];
  FOR(i, N + 1) table[i] = 3 * i;
  uint64_t sum = 0;
  FOR(round, 10) FOR(i, KEYS) {
    size_t at = 0;
    if (side) while (table[at] < keys[i]) at++;
    else for (size_t step = N / 2; step != 0; step /= 2) at += table[at + step] < keys[i] ? step : 0;
    sum += at;
  }
  return sum;
}

PAIR(copy_size, "memcpy of 1 KiB", "of 256 KiB") {
  size_t size = side ? 256 * KIB : KIB;
  char *from = filled(256 * KIB), *to = filled(256 * KIB);
  FOR(i, 5000) {
    OPAQUE(size);
    memcpy(to, from, size);
  }
  return to[0];
}

PAIR(string_length, "strlen", "repne scasb") {
  char* text = filled(4096);
  text[4000] = 0;
  uint64_t sum = 0;
  FOR(i, 20000) {
    char* at = text;
    size_t left = -1;
    OPAQUE(at);
    if (side) __asm__("repne scasb" : "+D"(at), "+c"(left) : "a"(0) : "memory");
    sum += side ? ~left - 1 : strlen(at);
  }
  return sum;
}

PAIR(division, "by a constant", "by a variable") {
  uint64_t divisor = 1000003, sum = 0;
  OPAQUE(divisor);
  if (side) FOR(i, 30 * MIB) sum += (i * 0x9e3779b97f4a7c15) / divisor;
  else FOR(i, 30 * MIB) sum += (i * 0x9e3779b97f4a7c15) / 1000003;
  return sum;
}

PAIR(reciprocal, "multiplying by it", "dividing") {
  static volatile double values[KIB];
  volatile double given = 1.0000001;
  const double divisor = given, inverse = 1 / divisor;
  FOR(i, KIB) values[i] = i + 1;
  FOR(round, 40 * KIB) {
    if (side) FOR(i, KIB) values[i] /= divisor;
    else FOR(i, KIB) values[i] *= inverse;
  }
  return values[5];
}

PAIR(vectors, "SSE2", "scalar") {
  enum { N = 4 * KIB };
  uint32_t *a = filled(N * 4), *b = filled(N * 4);
  FOR(round, 10 * KIB) {
    if (side) FOR(i, N) ((volatile uint32_t*)a)[i] += b[i];
    else FOR(i, N / 4) ((__m128i*)a)[i] = _mm_add_epi32(((__m128i*)a)[i], ((__m128i*)b)[i]);
    OPAQUE(a);
  }
  return a[3];
}

PAIR(bit_count, "popcnt", "a loop over the bits") {
  uint64_t sum = 0;
  FOR(i, 2 * MIB) {
    uint64_t bits = draw();
    if (side) for (; bits != 0; bits &= bits - 1) sum++;
    else {
      __asm__("popcnt %0, %0" : "+r"(bits));
      sum += bits;
    }
  }
  return sum;
}

PAIR(atomics, "a plain counter", "an atomic one") {
  static volatile uint64_t counters[8];
  if (side) FOR(i, 30 * MIB) __atomic_fetch_add(&counters[i % 8], 1, __ATOMIC_RELAXED);
  else FOR(i, 30 * MIB) counters[i % 8]++;
  return counters[0];
}

PAIR(buffering, "putc", "a write for each byte") {
  FILE* file = fopen("/dev/null", "w");
  FOR(i, 400 * KIB) side ? syscall(SYS_write, fileno(file), "x", 1) : putc('x', file);
  return fclose(file);
}

PAIR(allocation, "from an arena", "by malloc") {
  enum { N = KIB };
  static char arena[N][48];
  static char* volatile objects[N];
  FOR(round, 2 * KIB) {
    FOR(i, N) (objects[i] = side ? malloc(48) : arena[i])[0] = 1;
    if (side) FOR(i, N) free(objects[i]);
  }
  return 0;
}

PAIR(sorting, "by radix", "by qsort") {
  enum { N = 512 * KIB };
  uint32_t *data = random_numbers(N, UINT32_MAX), *spare = filled(N * 4);
  if (side) qsort(data, N, 4, compare_numbers);
  else FOR(digit, 4) {
    size_t starts[257] = {0};
    FOR(i, N) starts[(data[i] >> 8 * digit & 255) + 1]++;
    FOR(i, 256) starts[i + 1] += starts[i];
    FOR(i, N) spare[starts[data[i] >> 8 * digit & 255]++] = data[i];
    memcpy(data, spare, N * 4);
  }
  return data[N / 2];
}

PAIR(sine, "libm's", "x87's") {
  double sum = 0;
  FOR(i, 2 * MIB) {
    double x = i * 1e-6;
    if (side) __asm__("fsin" : "+t"(x));
    sum += side ? x : sin(x);
  }
  return sum;
}

// The rest turn on what the models leave out.

PAIR(dependence, "four sums at once", "one sum") {
  static volatile double values[KIB];
  double a = 0, b = 0, c = 0, d = 0;
  FOR(round, 40 * KIB) for (size_t i = 0; i < KIB; i += 4) {
    if (side) a = a + values[i] + values[i + 1] + values[i + 2] + values[i + 3];
    else a += values[i], b += values[i + 1], c += values[i + 2], d += values[i + 3];
  }
  return a + b + c + d;
}

PAIR(overlap, "random reads that are independent", "that wait for each other") {
  enum { N = 16 * MIB };
  const uint32_t* table = filled(N * 4);
  uint64_t sum = 0, carried = side ? UINT64_MAX : 0, at = 1;
  if (side) FOR(i, 2 * MIB) at = at * 6364136223846793005 + table[at >> 40], sum += at & carried;
  else FOR(i, 2 * MIB) sum += table[at >> 40] ^ i, at = at * 6364136223846793005 + 0x01010101;
  return sum;
}

PAIR(forwarding, "a load of what one store wrote", "of what two wrote") {
  uint64_t word[2] = {0}, x = 1;
  FOR(i, 20 * MIB) {
    __asm__ volatile("mov %0, (%1); movl %k0, (%2); mov (%1), %0" : "+r"(x) : "r"(word), "r"((char*)word + (side ? 4 : 8)) : "memory");
  }
  return x;
}

int main(int argc, char** argv) {
  extern const struct Pair __start_pairs[], __stop_pairs[];
  for (const struct Pair* pair = __start_pairs; pair != __stop_pairs; pair++) {
    if (argc == 1) printf("%s\t%s\t%s\n", pair->name, pair->sides[0], pair->sides[1]);
    if (argc == 3 && strcmp(pair->name, argv[1]) == 0) return printf("%lu\n", pair->run(atoi(argv[2]))) < 0;
  }
  return argc == 1 ? 0 : 2;
}
