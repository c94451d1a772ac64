#pragma once

#include <cstdint>
#include <deque>

#include "events/event.hpp"

namespace whyidle {

/// Bounds the events that wait behind a watermark, by saying how far it must have come.
class Backlog {
 public:
  static constexpr std::uint64_t kMostEvents = 100'000;

  void count() { ++events_; }

  /// The earliest watermark that holds back no more than kMostEvents, beside those counted since
  /// the last call. `watermark_ns` is the one in force.
  Nanos floor(Nanos now_ns, Nanos watermark_ns) {
    Nanos floor_ns = kDawn;
    const std::uint64_t earlier_events = tallies_.empty() ? 0 : tallies_.back().events;
    while (!tallies_.empty() && (tallies_.front().time_ns < watermark_ns ||
                                 events_ - tallies_.front().events > kMostEvents)) {
      floor_ns = tallies_.front().time_ns;
      tallies_.pop_front();
    }
    if (tallies_.empty() || events_ != earlier_events) {
      tallies_.push_back({now_ns, events_});
    }
    return floor_ns;
  }

 private:
  struct Tally {
    Nanos time_ns;
    std::uint64_t events;
  };

  std::deque<Tally> tallies_;
  std::uint64_t events_ = 0;
};

}  // namespace whyidle
