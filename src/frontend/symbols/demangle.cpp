#include "frontend/symbols/demangle.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace skidless::symbols {

std::string demangled(std::string_view name) {
  for (const std::string_view version : {"@@", "@GLIBC", "@CXXABI"})
    name = name.substr(0, name.find(version));
  std::string plain(name);
  if (!name.starts_with("_Z")) return plain;
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : plain;
}

}  // namespace skidless::symbols
