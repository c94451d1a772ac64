#include "cupti_hooks/watermark.hpp"

#include <algorithm>

namespace whyidle::cupti {

void Watermark::on_call(const Event& call, bool succeeded) {
  ++records_;
  latest_call_end_ns_ = std::max(latest_call_end_ns_, call.end_ns);
  if (succeeded && call.id != 0 && submits_work(call.kind)) {
    Launch& launch = launches_[call.id];
    launch.called_ns = std::min(launch.called_ns, call.start_ns);
    launch.is_graph = call.kind == EventKind::call_graph_launch;
  }
}

void Watermark::on_operation(std::uint64_t id, Nanos arrived_ns) {
  ++records_;
  if (id != 0) {
    launches_[id].arrived_ns = arrived_ns;
  }
}

Watermark::Position Watermark::advance(Nanos flushed_ns, std::span<const Nanos> on_loan_since_ns) {
  forget_captured_launches();
  Nanos settled_ns = std::min(flushed_ns, oldest_awaited_launch(flushed_ns));
  for (const Nanos since_ns : on_loan_since_ns) {
    if (since_ns > flushed_ns - kBufferTimeout) {
      settled_ns = std::min(settled_ns, since_ns);
    }
  }
  // The call that makes CUPTI ask for a buffer began a little before it did.
  constexpr Nanos kLongestLaunch = 100 * kMillisecond;
  const Nanos held_ns = std::min(settled_ns - kLongestLaunch,
                                 std::max(latest_call_end_ns_, flushed_ns - kCallTimeout));
  const Nanos wanted_ns = std::max(held_ns, memory_floor(flushed_ns));
  watermark_ns_ = std::max(watermark_ns_, std::min(wanted_ns, flushed_ns - kMargin));
  return {watermark_ns_, std::max(settled_ns, watermark_ns_)};
}

void Watermark::forget_captured_launches() {
  for (auto* times : {&capture_begins_ns_, &capture_ends_ns_}) {
    std::ranges::sort(*times);
  }
  if (!capture_ends_ns_.empty()) {
    // A launch is inside a capture if more have begun than ended by then.
    const auto passed = [](const std::vector<Nanos>& times, Nanos time_ns) {
      return std::ranges::upper_bound(times, time_ns) - times.begin();
    };
    std::erase_if(launches_, [&](const auto& entry) {
      const Nanos called_ns = entry.second.called_ns;
      return entry.second.arrived_ns == kNever && called_ns < capture_ends_ns_.back() &&
             passed(capture_begins_ns_, called_ns) > passed(capture_ends_ns_, called_ns);
    });
  }
  if (!capture_ends_ns_.empty() && capture_ends_ns_.back() < watermark_ns_) {
    std::erase_if(capture_begins_ns_, [&](Nanos begin) { return begin < capture_ends_ns_.back(); });
    capture_ends_ns_.clear();
  }
}

Nanos Watermark::oldest_awaited_launch(Nanos now_ns) {
  Nanos oldest_ns = kNever;
  std::erase_if(launches_, [&](const auto& entry) {
    const auto& [called_ns, arrived_ns, is_graph] = entry.second;
    if (arrived_ns == kNever) {
      const bool timed_out = called_ns < now_ns - kLaunchTimeout;
      oldest_ns = timed_out ? oldest_ns : std::min(oldest_ns, called_ns);
      return timed_out;
    }
    // A graph's operations share its id, so only a pause shows that the last one has come.
    if (is_graph && arrived_ns > now_ns - kMargin) {
      oldest_ns = std::min(oldest_ns, called_ns);
    }
    // Kept until then, since a second call with this id, the driver's, may still come.
    return arrived_ns < watermark_ns_;
  });
  return oldest_ns;
}

Nanos Watermark::memory_floor(Nanos now_ns) {
  Nanos floor_ns = kDawn;
  tallies_.push_back({now_ns, records_});
  while (tallies_.front().time_ns < watermark_ns_ ||
         records_ - tallies_.front().records > kMostHeldRecords) {
    floor_ns = tallies_.front().time_ns;
    tallies_.pop_front();
    if (tallies_.empty()) {
      break;
    }
  }
  return floor_ns;
}

}  // namespace whyidle::cupti
