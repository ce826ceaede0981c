// /proc/cpuinfo gives every processor the vendor, family, model and stepping of CPUID, and lists no
// extension that CPUID denies.
#define _GNU_SOURCE
#include <cpuid.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s, for %s", __LINE__, #c, line))

// Those that skidless hides from some programs or from all.
static const struct { const char *name; unsigned leaf, subleaf, reg, bit; } flags[] = {
    {" hle ", 7, 0, 1, 4},       {" rtm ", 7, 0, 1, 11},      {" user_shstk ", 7, 0, 2, 7}, {" tsxldtrk ", 7, 0, 3, 16},
    {" avx_ifma ", 7, 1, 0, 23}, {" lam ", 7, 1, 0, 26},      {" amx_tile ", 7, 0, 3, 24},  {" ospke ", 7, 0, 2, 4},
    {" rdpid ", 7, 0, 2, 22},    {" xsavec ", 0xd, 1, 0, 1},  {" rdrand ", 1, 0, 2, 30},    {" sse4a ", 0x80000001, 0, 2, 6}};

int main(void) {
  static char line[16384];
  unsigned vendor[4] = {0}, signature, unused;
  __cpuid(0, unused, vendor[0], vendor[2], vendor[1]);
  __cpuid(1, signature, unused, unused, unused);
  int checked = 0;
  for (FILE *info = fopen("/proc/cpuinfo", "r"); fgets(line, sizeof line, info); checked++) {
    const char *value = strchr(line, ':') ? strchr(line, ':') + 2 : "";
    line[strlen(line) - 1] = ' ';
    if (strncmp(line, "vendor_id\t", 10) == 0) {
      CHECK(strncmp(value, (char *)vendor, 12) == 0);
    } else if (strncmp(line, "cpu family\t", 11) == 0) {
      CHECK(atoi(value) == (signature >> 8 & 15) + (signature >> 20 & 255));
    } else if (strncmp(line, "model\t", 6) == 0) {
      CHECK(atoi(value) == ((signature >> 4 & 15) | (signature >> 12 & 0xf0)));
    } else if (strncmp(line, "stepping\t", 9) == 0) {
      CHECK(atoi(value) == (signature & 15));
    } else if (strncmp(line, "flags\t", 6) == 0) {
      for (int i = 0; i < sizeof flags / sizeof *flags; i++) {
        unsigned regs[4] = {0};
        __get_cpuid_count(flags[i].leaf, flags[i].subleaf, regs, regs + 1, regs + 2, regs + 3);
        if (strstr(line, flags[i].name) && !(regs[flags[i].reg] >> flags[i].bit & 1)) errx(1, "CPUID denies%s", flags[i].name);
      }
    } else {
      checked--;
    }
  }
  CHECK(checked > 0 && checked % 5 == 0);
  puts("ok");
}
