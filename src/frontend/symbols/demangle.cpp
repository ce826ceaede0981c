#include "frontend/symbols/demangle.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

// Or else libiberty declares a basename of its own.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace skidless::symbols {

bool is_mangled(std::string_view name) { return name.starts_with("_Z") || name.starts_with("_R"); }

std::string demangled(std::string_view name) {
  for (const std::string_view version : {"@@", "@GLIBC", "@CXXABI"})
    name = name.substr(0, name.find(version));
  std::string plain(name);
  if (!is_mangled(name)) return plain;
  // Rust's legacy names are valid C++ too.
  std::unique_ptr<char, void (*)(void*)> readable(rust_demangle(plain.c_str(), DMGL_NO_OPTS), std::free);
  if (!readable && name.starts_with("_Z"))
    readable.reset(abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr));
  return readable ? readable.get() : plain;
}

}  // namespace skidless::symbols
