// Checks mappings of a file of 128 GiB that is nearly all holes.
#define _GNU_SOURCE
#include <err.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
  alarm(30);
  const long size = 1L << 37;
  const int file = memfd_create("sparse", 0);
  if (ftruncate(file, size) != 0 || write(file, "a", 1) != 1 || pwrite(file, "b", 1, size / 2 + 5) != 1) errx(77, "no large sparse files");
  for (int writable = 0; writable < 2; writable++) {
    char* bytes = mmap(0, size, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) errx(77, "the file cannot be mapped");
    if (bytes[0] != 'a' || bytes[size / 4] != 0 || bytes[size / 2 + 5] != 'b' || bytes[size - 1] != 0) return 1;
    munmap(bytes, size);
  }
  if (lseek(file, 0, SEEK_CUR) != 1) return 2;
  puts("ok");
}
