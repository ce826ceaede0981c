#include "frontend/profile/views/short_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <vector>

namespace skidless::profile {
namespace {

constexpr std::string_view kCut = "..";

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }
bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// The brackets of "operator<" and "->" pair with nothing.
size_t length_of_operator(std::string_view name, size_t at) {
  constexpr std::string_view kOperator = "operator";
  const std::string_view rest = name.substr(at);
  if (rest.starts_with("->")) return 2;
  if (!rest.starts_with(kOperator) || (at != 0 && is_word_letter(name[at - 1]))) return 0;
  for (const std::string_view symbol :
       {"()", "<=>", "<<=", ">>=", "<< ", "< ", "<<", ">>", "<=", ">=", "->", "<", ">", " "}) {
    if (rest.substr(kOperator.size()).starts_with(symbol)) return kOperator.size() + symbol.size();
  }
  return 0;
}

// Rust's "<T as Trait>" and "<impl T>", Go's "(*T)" and "(anonymous namespace)" are names, and no lists.
bool starts_list(std::string_view name, size_t at) {
  if (at == 0 || name.substr(at).starts_with("<impl ")) return false;
  // As in "operator< <T>".
  if (name.substr(0, at).ends_with("< ")) return true;
  const char before = name[at - 1];
  return (name[at] == '<' && before == ':') ||
         std::string_view(" .:<(&[").find(before) == std::string_view::npos;
}

// Copies a name without its return type, and empties the lists that lie in `depth` others.
class ListCutter {
 public:
  ListCutter(std::string_view name, size_t depth) : name_(name), depth_(depth) {}

  std::string cut() {
    for (size_t at = 0; at < name_.size(); at++) {
      const char letter = name_[at];
      if (const size_t length = length_of_operator(name_, at); length != 0) {
        add(name_.substr(at, length));
        at += length - 1;
      } else if (letter == '<' || letter == '(') {
        open(at);
      } else if ((letter == '>' || letter == ')') && !open_is_list_.empty()) {
        close(at);
      } else {
        add({&letter, 1});
        if (letter == ' ' && open_is_list_.empty()) last_space_ = text_.size();
      }
    }
    return text_.substr(name_start_.value_or(0));
  }

 private:
  void add(std::string_view piece) {
    if (lists_ <= depth_) text_ += piece;
  }

  void open(size_t at) {
    add(name_.substr(at, 1));
    const bool is_list = starts_list(name_, at);
    if (name_[at] == '(' && is_list && open_is_list_.empty() && !name_start_) name_start_ = last_space_;
    open_is_list_.push_back(is_list);
    if (is_list) lists_++;
  }

  void close(size_t at) {
    const bool was_cut = lists_ > depth_;
    if (open_is_list_.back()) lists_--;
    open_is_list_.pop_back();
    if (was_cut && name_[at] == ')' && name_[at - 1] != '(') add(kCut);
    add(name_.substr(at, 1));
  }

  std::string_view name_;
  size_t depth_;
  std::string text_;
  std::vector<bool> open_is_list_;
  size_t lists_ = 0;
  size_t last_space_ = 0;
  std::optional<size_t> name_start_;
};

std::string as_written(std::string name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kSpellings{{
      {"std::__cxx11::", "std::"},
      {"std::__1::", "std::"},
      {"std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"},
      {"std::basic_string_view<char, std::char_traits<char> >", "std::string_view"},
      {"[abi:cxx11]", ""},
      {"(anonymous namespace)::", ""},
      {" >", ">"},
  }};
  for (const auto& [from, to] : kSpellings) {
    for (size_t at = 0; (at = name.find(from, at)) != std::string::npos; at += to.size())
      name.replace(at, from.size(), to);
  }
  return name;
}

// Of "<T as Trait>::f", the type says more.
std::string without_trait(std::string name) {
  const size_t as = name.find(" as ");
  const size_t end = name.find(">::", as);
  if (!name.starts_with('<') || end == std::string::npos) return name;
  return name.erase(as, end + 1 - as).substr(1);
}

}  // namespace

size_t width_of(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, starts_character));
}

std::string cut_at_end(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  size_t end = 0;
  for (size_t kept = kCut.size(); kept < width || !starts_character(text[end]); end++)
    kept += starts_character(text[end]) ? 1 : 0;
  return std::string(text.substr(0, end)).append(kCut);
}

std::string cut_at_start(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  size_t start = text.size();
  for (size_t kept = kCut.size(); kept < width;) kept += starts_character(text[--start]) ? 1 : 0;
  return std::string(kCut).append(text.substr(start));
}

std::string bare_name(std::string_view name) { return ListCutter(name, 0).cut(); }

std::string shortened(std::string_view name, size_t width) {
  if (width_of(name) <= width) return std::string(name);
  const std::string written = as_written(std::string(name));
  std::string text = written;
  for (size_t depth = 3; depth-- > 0 && width_of(text) > width;) text = ListCutter(written, depth).cut();
  if (width_of(text) > width) text = without_trait(text.substr(0, text.find(" [clone")));
  if (width_of(text) > width && text.ends_with(") const")) text.erase(text.rfind(' '));
  return cut_at_start(text, width);
}

}  // namespace skidless::profile
