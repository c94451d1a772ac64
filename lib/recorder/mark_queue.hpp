#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "events/event.hpp"

namespace whyidle {

struct Mark {
  Nanos time_ns = 0;
  std::uint64_t id = 0;
  std::uint64_t detail = 0;
  std::uint16_t name_size = 0;
  EventKind kind = EventKind::range;
  bool must_nest = false;
};

/// A ring of marks, each followed by its name, for one producer and one consumer.
class MarkQueue {
 public:
  static constexpr std::size_t kCapacity = std::size_t{1} << 20;
  static constexpr std::size_t kLongestName = 1024;

  /// `capacity` is a power of two. The ring is not zeroed, which would make all of it resident.
  explicit MarkQueue(std::size_t capacity)
      : capacity_(capacity),
        bytes_(std::make_unique_for_overwrite<char[]>(capacity + sizeof(Mark) + kLongestName)) {}

  /// False if there is no room. A longer name than kLongestName is cut.
  bool push(Mark mark, std::string_view name) noexcept {
    // The last of the room is kept for ends, so that a span that was opened can be closed.
    const std::size_t limit = mark.kind == EventKind::span_end ? capacity_ : capacity_ / 8 * 7;
    mark.name_size = static_cast<std::uint16_t>(std::min(name.size(), kLongestName));
    const std::size_t size = sizeof mark + mark.name_size;
    if (used() + size > limit) {
      return false;
    }
    const std::uint64_t head = head_.load(std::memory_order_relaxed);
    char* place = &bytes_[head & (capacity_ - 1)];
    std::memcpy(place, &mark, sizeof mark);
    name.copy(place + sizeof mark, mark.name_size);
    head_.store(head + size, std::memory_order_release);
    return true;
  }

  /// Calls `take(mark, name)` for each mark, oldest first.
  template <typename Take>
  void pop_all(const Take& take) {
    const std::uint64_t head = head_.load(std::memory_order_acquire);
    for (std::uint64_t tail = tail_.load(std::memory_order_relaxed); tail != head;) {
      const char* place = &bytes_[tail & (capacity_ - 1)];
      Mark mark;
      std::memcpy(&mark, place, sizeof mark);
      take(mark, std::string_view(place + sizeof mark, mark.name_size));
      tail += sizeof mark + mark.name_size;
    }
    tail_.store(head, std::memory_order_release);
  }

  /// The producer only.
  [[nodiscard]] bool is_half_full() const noexcept { return used() > capacity_ / 2; }

 private:
  [[nodiscard]] std::size_t used() const noexcept {
    return head_.load(std::memory_order_relaxed) - tail_.load(std::memory_order_acquire);
  }

  const std::size_t capacity_;
  // An entry that begins near the end runs on into extra bytes, so none is ever split.
  const std::unique_ptr<char[]> bytes_;
  alignas(64) std::atomic<std::uint64_t> head_{0};
  alignas(64) std::atomic<std::uint64_t> tail_{0};
};

}  // namespace whyidle
