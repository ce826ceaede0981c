// For assembly files.
// clang-format off
#pragma once

// A label that C++ can name.
#define SYMBOL(name) .globl name; .hidden name; name:

#define NO_EXECUTABLE_STACK .section .note.GNU-stack, "", @progbits
