#pragma once

#include <string>
#include <utility>
#include <variant>

namespace skidless {

// The exit status of skidless's own errors, as env(1) and timeout(1) have it.
inline constexpr int kOwnErrorStatus = 125;

// Something that the user can fix.
struct Error {
  std::string what;
  std::string cause;
  std::string remedy;
  int exit_status = kOwnErrorStatus;

  std::string message() const;
};

// strerror without locale or thread-local state.
std::string describe_errno(long number);

// Control characters and invalid UTF-8 become \xNN, so that a name cannot act on a terminal.
std::string printable(std::string_view text);

template <typename T = std::monostate, typename E = Error>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::move(value)) {}  // NOLINT(google-explicit-constructor)
  Result(E error) : state_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return *std::get_if<0>(&state_); }
  const T& operator*() const { return *std::get_if<0>(&state_); }
  T* operator->() { return std::get_if<0>(&state_); }
  const T* operator->() const { return std::get_if<0>(&state_); }
  const E& error() const { return *std::get_if<1>(&state_); }

 private:
  std::variant<T, E> state_;
};

}  // namespace skidless
