/* Marks named regions of a program, which `skidless stat` counts separately:
 *
 *     SKIDLESS_BEGIN("parse");
 *     parse(input);
 *     SKIDLESS_END();
 *
 * A mark is one long nop, so it does nothing without skidless, and needs no library. This file is for C
 * and C++, and can be copied into a project. It is under the Apache License 2.0. */
#ifndef SKIDLESS_H
#define SKIDLESS_H

#if defined(__x86_64__) && defined(__GNUC__)

/* nopl 0x424b53(%rax) and nopl 0x454b53(%rax). The clobber keeps loads and stores on their side of a mark. */
#define SKIDLESS_BEGIN(name) \
  __asm__ __volatile__(".byte 0x0f, 0x1f, 0x80, 0x53, 0x4b, 0x42, 0" : : "a"(name) : "memory")
/* Ends the thread's innermost region. */
#define SKIDLESS_END() __asm__ __volatile__(".byte 0x0f, 0x1f, 0x80, 0x53, 0x4b, 0x45, 0" : : : "memory")

#else

#define SKIDLESS_BEGIN(name) ((void)(name))
#define SKIDLESS_END() ((void)0)

#endif
#endif
