# usage: cmake -D READELF=... -D LIBRARY=libfoo.so -D OUTPUT=foo.s -P LinkableCopy.cmake
#
# Writes assembly that holds a shared library's segments, relocations and functions, so that a static
# executable can link it. The library must need no constructors and no thread-local variables.
cmake_minimum_required(VERSION 3.25)

function(readelf_lines variable option pattern)
  execute_process(COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C "${READELF}" --wide ${option} "${LIBRARY}"
    OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "${pattern}[^\n]*" lines "${text}")
  set(${variable} "${lines}" PARENT_SCOPE)
endfunction()

readelf_lines(unsupported "--sections" "\\.(relr\\.dyn|tdata|tbss)")
if(unsupported)
  message(FATAL_ERROR "${LIBRARY} cannot be linked statically: it has ${unsupported}")
endif()

# Its code finds its data at fixed distances, so all of it is one section.
set(code "  .section .linkable_copy, \"awx\", @progbits\n  .balign 4096\n.Lbase:\n")
readelf_lines(segments --segments "\n +LOAD ")
foreach(line IN LISTS segments)
  string(REGEX MATCH "LOAD +(0x[^ ]+) +(0x[^ ]+) +[^ ]+ +(0x[^ ]+) +(0x[^ ]+)" _ "${line}")
  string(APPEND code "  .org ${CMAKE_MATCH_2}\n  .incbin \"${LIBRARY}\", ${CMAKE_MATCH_1}, ${CMAKE_MATCH_3}\n"
    "  .org ${CMAKE_MATCH_2} + ${CMAKE_MATCH_4}\n")
endforeach()

readelf_lines(symbols --dyn-syms "\n +[0-9]+: ")
foreach(line IN LISTS symbols)
  if(line MATCHES ": ([0-9a-f]+) +[0-9a-fx]+ (FUNC|OBJECT) +[A-Z]+ +DEFAULT +[0-9]+ ([^@ ]+)")
    string(APPEND code "  .globl ${CMAKE_MATCH_3}\n  .set ${CMAKE_MATCH_3}, .Lbase + 0x${CMAKE_MATCH_1}\n")
  elseif(line MATCHES " WEAK +DEFAULT +UND ([^@ ]+)")
    string(APPEND code "  .weak ${CMAKE_MATCH_1}\n")
  endif()
endforeach()

readelf_lines(relocations --relocs "\n[0-9a-f]+ +[0-9a-f]+ R_")
foreach(line IN LISTS relocations)
  if(line MATCHES "([0-9a-f]+) +[0-9a-f]+ R_X86_64_(RELATIVE) +([0-9a-f]+)")
    set(target ".Lbase + 0x${CMAKE_MATCH_3}")
  elseif(line MATCHES "([0-9a-f]+) +[0-9a-f]+ R_X86_64_(64|GLOB_DAT|JUMP_SLOT) +[0-9a-f]+ ([^@ ]+)[^ ]* \\+ ([0-9a-f]+)")
    set(target "${CMAKE_MATCH_3} + 0x${CMAKE_MATCH_4}")
  else()
    message(FATAL_ERROR "${LIBRARY} cannot be linked statically: it has the relocation ${line}")
  endif()
  string(APPEND code "  .reloc .Lbase + 0x${CMAKE_MATCH_1}, R_X86_64_64, ${target}\n")
endforeach()

file(WRITE "${OUTPUT}" "${code}  .section .note.GNU-stack, \"\", @progbits\n")
