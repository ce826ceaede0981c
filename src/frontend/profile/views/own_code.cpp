#include "frontend/profile/views/own_code.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "frontend/profile/views/short_names.h"

namespace skidless::profile {
namespace {

constexpr std::array kSystemDirectories{"/bin/",
                                        "/lib/",
                                        "/lib64/",
                                        "/sbin/",
                                        "/usr/bin/",
                                        "/usr/include/",
                                        "/usr/lib/",
                                        "/usr/lib64/",
                                        "/usr/libexec/",
                                        "/usr/sbin/",
                                        "/usr/share/",
                                        "/usr/local/go/",
                                        "/usr/local/include/",
                                        "/usr/local/lib/",
                                        "/nix/store/",
                                        "/cargo/registry/",
                                        "/rust/deps/",
                                        "/rustc/",
                                        "/usr/src/rustc-",
                                        "node:",
                                        "<"};
constexpr std::array kPackageDirectories{
    "/.cargo/",    "/.conan",        "/.rustup/", "/cargo/registry/", "/include/c++/", "/lib/gcc/",
    "/lib/python", "/node_modules/", "/pkg/mod/", "/site-packages/",  "/vcpkg"};
// Wherever they are installed.
constexpr std::array kInterpreters{"libjava.", "libjli.", "libjvm.", "libnode.", "libpython", "python3"};
constexpr std::array kStandardNamespaces{"__gnu_cxx::", "alloc::",  "core::", "java.", "javax.",
                                         "jdk.",        "runtime.", "std::",  "sun."};

bool starts_with_any(std::string_view text, const auto& starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool contains_any(std::string_view text, const auto& parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

bool is_installed(std::string_view path) {
  return starts_with_any(path, kSystemDirectories) || contains_any(path, kPackageDirectories);
}

bool has_standard_name(const Function& function) {
  const std::string name = bare_name(function.name);
  return starts_with_any(std::string_view(name).substr(name.starts_with('<') ? 1 : 0), kStandardNamespaces);
}

bool seems_own(const Function& function, std::string_view source) {
  const std::string_view program = base_name(function.object);
  if (function.kind == Function::Kind::Thread || function.is_implicit || is_installed(function.object) ||
      program == "node" || starts_with_any(program, kInterpreters))
    return false;
  // A crate may be called "core", and a program may add to std. Go's runtime can lie anywhere.
  if (!source.empty()) return !is_installed(source) && !function.name.starts_with("runtime.");
  if (has_standard_name(function)) return false;
  // The JVM gives methods no file, and its stubs no class.
  if (program.empty())
    return function.name.find('.') < function.name.find('(') && function.name.ends_with(')');
  return !function.name.starts_with('_') && !function.name.ends_with("@plt");
}

}  // namespace

std::vector<bool> find_own_functions(const Names& names, const Ownership& ownership) {
  std::vector<bool> is_own;
  std::set<std::string_view> with_own_source;
  for (const Function& function : names.functions) {
    is_own.push_back(seems_own(function, names.files[function.file]));
    if (is_own.back() && function.file != kNoFile && !function.object.empty())
      with_own_source.insert(function.object);
  }
  for (FunctionId id = 0; id < is_own.size(); id++) {
    const Function& function = names.functions[id];
    // What has no lines, beside code that has, was linked in from elsewhere.
    if (function.file == kNoFile && with_own_source.contains(function.object)) is_own[id] = false;
    const auto is_among = [&](const std::vector<std::string>& texts) {
      return function.kind != Function::Kind::Thread &&
             (contains_any(function.name, texts) || contains_any(function.object, texts) ||
              contains_any(names.files[function.file], texts));
    };
    is_own[id] = (is_own[id] || is_among(ownership.own)) && !is_among(ownership.library);
  }
  return is_own;
}

}  // namespace skidless::profile
