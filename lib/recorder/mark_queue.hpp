#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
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

  // Not defaulted: that would zero the ring, and so make resident what most threads never reach.
  MarkQueue() {}

  /// False if there is no room. A longer name than kLongestName is cut.
  bool push(Mark mark, std::string_view name) noexcept {
    // The last of the room is kept for ends, so that a span that was opened can be closed.
    const std::size_t limit = mark.kind == EventKind::span_end ? kCapacity : kCapacity / 8 * 7;
    mark.name_size = static_cast<std::uint16_t>(std::min(name.size(), kLongestName));
    const std::size_t size = sizeof mark + mark.name_size;
    if (used() + size > limit) {
      return false;
    }
    const std::uint64_t head = head_.load(std::memory_order_relaxed);
    char* place = &bytes_[head % kCapacity];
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
      const char* place = &bytes_[tail % kCapacity];
      Mark mark;
      std::memcpy(&mark, place, sizeof mark);
      take(mark, std::string_view(place + sizeof mark, mark.name_size));
      tail += sizeof mark + mark.name_size;
    }
    tail_.store(head, std::memory_order_release);
  }

  /// The producer only.
  [[nodiscard]] std::size_t used() const noexcept {
    return head_.load(std::memory_order_relaxed) - tail_.load(std::memory_order_acquire);
  }

 private:
  alignas(64) std::atomic<std::uint64_t> head_{0};
  alignas(64) std::atomic<std::uint64_t> tail_{0};
  // An entry that begins near the end runs on into the extra bytes, so none is ever split.
  alignas(64) std::array<char, kCapacity + sizeof(Mark) + kLongestName> bytes_;
};

}  // namespace whyidle
