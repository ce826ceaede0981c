// Fields and containers for the shared memory, which write the undo log whenever they change.
#pragma once

#include <algorithm>
#include <span>
#include <type_traits>

#include "base/non_copyable.h"
#include "runtime/tools/serve/shared_memory.h"
#include "runtime/tools/serve/undo_log.h"

namespace skidless::serve {

template <typename T>
class Logged : NonCopyable {
 public:
  Logged() = default;
  Logged(T value) : value_(value) {}  // NOLINT(google-explicit-constructor)
  ~Logged() = default;

  Logged& operator=(T value) {
    edit() = value;
    return *this;
  }
  T& edit() { return undo_log::edit(value_); }

  const T& get() const { return value_; }
  operator const T&() const { return value_; }  // NOLINT(google-explicit-constructor)
  T operator->() const { return value_; }

 private:
  T value_{};
};

template <typename T>
class SharedVector {
  static_assert(std::is_trivially_copyable_v<T>);
  static constexpr size_t kItemSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer

 public:
  SharedVector() = default;
  SharedVector(const SharedVector& other) {
    for (const T& item : other) push_back(item);
  }
  SharedVector& operator=(const SharedVector&) = delete;
  ~SharedVector() { release(); }

  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  const T& back() const { return end()[-1]; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // What it overwrites is no item, or was saved when it ceased to be one.
  void push_back(T item) {
    undo_log::edit(*this);
    if (size_ == capacity_) grow();
    items_[size_] = item;
    size_++;
  }
  std::span<T> edit() {
    if (saved_in_ != undo_log::transaction() && size_ != 0) {
      undo_log::edit(*this).saved_in_ = undo_log::transaction();
      undo_log::save(items_, size_ * kItemSize);
    }
    return {items_, size_};
  }
  template <typename Predicate>
  void erase_if(Predicate predicate) {
    if (std::ranges::none_of(*this, predicate)) return;
    const std::span<T> all = edit();
    undo_log::edit(size_) = std::remove_if(all.begin(), all.end(), predicate) - all.begin();
  }
  void erase(const T& item) {
    erase_if([&](const T& each) { return each == item; });
  }

 private:
  void grow() {
    const size_t capacity = std::max<size_t>(2 * capacity_, 4);
    auto* items = static_cast<T*>(allocate_shared(capacity * kItemSize));
    std::ranges::copy(*this, items);
    release();
    items_ = items;
    capacity_ = capacity;
  }
  void release() {
    if (items_ != nullptr) release_shared(items_, capacity_ * kItemSize);
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  uint64_t saved_in_ = 0;
};

// From keys to pointers, in the order of the keys.
template <typename Key, typename T>
class SharedMap {
 public:
  struct Entry {
    Key key;
    T* value;
  };

  const Entry* begin() const { return entries_.begin(); }
  const Entry* end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }

  const Entry* lower_bound(const Key& key) const {
    return std::ranges::lower_bound(entries_, key, {}, &Entry::key);
  }
  // Null if there is none.
  T* find(const Key& key) const {
    const Entry* found = lower_bound(key);
    return found != end() && found->key == key ? found->value : nullptr;
  }
  // The key must be new.
  void insert(const Key& key, T* value) {
    const auto place = lower_bound(key) - begin();
    entries_.push_back({key, value});
    if (begin() + place + 1 == end()) return;
    const std::span<Entry> all = entries_.edit();
    std::rotate(all.begin() + place, all.end() - 1, all.end());
  }
  void erase(Key key) {
    entries_.erase_if([&](const Entry& entry) { return entry.key == key; });
  }

 private:
  SharedVector<Entry> entries_;
};

}  // namespace skidless::serve
