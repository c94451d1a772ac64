#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

namespace whyidle {

/// A queue in one block of memory. With elements of our size, std::deque allocates for every few.
template <typename Element>
class SlidingVector {
 public:
  SlidingVector() = default;
  SlidingVector(const SlidingVector& other) : elements_(other.begin(), other.end()) {}
  SlidingVector& operator=(const SlidingVector& other) {
    elements_ = std::vector<Element>(other.begin(), other.end());
    first_ = 0;
    return *this;
  }
  ~SlidingVector() = default;

  [[nodiscard]] auto begin() { return elements_.begin() + first_; }
  [[nodiscard]] auto begin() const { return elements_.begin() + first_; }
  [[nodiscard]] auto end() { return elements_.end(); }
  [[nodiscard]] auto end() const { return elements_.end(); }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end() - begin()); }
  [[nodiscard]] bool empty() const { return begin() == end(); }
  [[nodiscard]] const Element& operator[](std::size_t index) const { return begin()[index]; }
  [[nodiscard]] const Element& front() const { return *begin(); }
  [[nodiscard]] const Element& back() const { return elements_.back(); }
  [[nodiscard]] Element& back() { return elements_.back(); }

  void push_back(const Element& element) { emplace_back(element); }

  template <typename... Arguments>
  Element& emplace_back(const Arguments&... arguments) {
    if (elements_.size() == elements_.capacity()) {
      slide();
    }
    return elements_.emplace_back(arguments...);
  }

  void pop_back() { elements_.pop_back(); }
  void pop_front() { ++first_; }

  /// Drops those for which `is_done` holds. It is called in order, and cheapest for the first ones.
  template <typename Predicate>
  void erase_if(const Predicate& is_done) {
    while (!empty() && is_done(front())) {
      pop_front();
    }
    if (!empty()) {
      elements_.erase(std::remove_if(begin() + 1, end(), is_done), end());
    }
  }

  /// Moves the elements to the front, if that frees enough. Left until the block is full, it would
  /// make all of a large one resident.
  void slide() {
    if (first_ >= kLeastSlide && 3 * first_ >= std::ssize(elements_)) {
      elements_.erase(elements_.begin(), begin());
      first_ = 0;
    }
  }

  void clear() {
    elements_.clear();
    first_ = 0;
  }

 private:
  static constexpr std::ptrdiff_t kLeastSlide = 8;

  std::vector<Element> elements_;
  std::ptrdiff_t first_ = 0;
};

/// As std::ranges::upper_bound, but quick where the answer is near the end.
template <typename Range, typename Value, typename Project>
auto upper_bound_from_end(const Range& range, const Value& value, Project project) {
  auto high = range.end();
  for (std::ptrdiff_t stride = 1; high != range.begin(); stride *= 2) {
    const auto low = high - std::min(stride, high - range.begin());
    if (std::invoke(project, *low) <= value) {
      return std::ranges::upper_bound(low + 1, high, value, {}, project);
    }
    high = low;
  }
  return high;
}

}  // namespace whyidle
