#include "analysis/device_replay.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/idle_causes.hpp"

namespace whyidle {
namespace {

/// About how many launches the driver queues before it makes the host wait.
constexpr std::size_t kQueueDepth = 1024;
constexpr std::size_t kMostStreams = 256;
constexpr std::size_t kMostEndsPerStream = 8 * kQueueDepth;

// Stand-ins for the delay that did not show, because the other one decided the start.
constexpr Nanos kUsualLatency = 10 * kMicrosecond;
constexpr Nanos kUsualSpacing = 2 * kMicrosecond;

/// A longer delay has a cause that the replay does not know. Leaving it out shows in the error.
constexpr Nanos kLongestDelay = 100 * kMicrosecond;
/// A start this late was waiting for another stream, whether or not a wait was recorded.
constexpr Nanos kSuspiciousDelay = 20 * kMicrosecond;

constexpr Nanos kTensorCoreSpeedup = 4;

PerFix durations_of(const Event& event, const WorkProfile& profile) {
  const Nanos real_ns = event.end_ns - event.start_ns;
  PerFix durations(real_ns);
  const auto remove_with = [&](Fix fix) { durations[fix] = durations[Fix::everything] = 0; };
  if (is_input_copy(event.kind)) {
    remove_with(Fix::prefetch);
  } else if (is_transfer(event.kind)) {
    remove_with(Fix::copies_out);
  } else if (event.kind == EventKind::collective) {
    remove_with(Fix::collectives);
  }
  if (event.kind == EventKind::copy_h2d_pageable && event.detail != 0) {
    const double pinned_ns = static_cast<double>(event.detail) / profile.pinned_bytes_per_ns;
    durations[Fix::pinning] =
        std::llround(std::min(static_cast<double>(real_ns), pinned_ns + kUsualSpacing));
  }
  durations[Fix::tensor_cores] /= profile.plain_matmul ? kTensorCoreSpeedup : 1;
  if (profile.fill) {
    durations[Fix::full_kernels] = std::llround(static_cast<double>(real_ns) * *profile.fill);
  }
  return durations;
}

struct Delays {
  PerFix latency;  ///< From the start of the launch call.
  PerFix spacing;  ///< From the end of what the operation follows.
};

Delays delays_of(const Item& item, Nanos free_ns) {
  const Event& event = item.event;
  const Launch& launch = item.launch;
  const Nanos since_call_ns = event.start_ns - launch.start_ns;
  const Nanos longest_ns = launch.end_ns - launch.start_ns + kLongestDelay;
  const Nanos since_free_ns = free_ns == kDawn ? kUsualSpacing : event.start_ns - free_ns;
  const bool explained = since_free_ns <= kLongestDelay || since_call_ns <= longest_ns;
  const bool host_was_last = free_ns < launch.start_ns;
  const Nanos latency_ns = std::min(since_call_ns, host_was_last ? longest_ns : kUsualLatency);
  const Nanos spacing_ns =
      host_was_last || !explained ? std::min(since_free_ns, kUsualSpacing) : since_free_ns;

  Delays delays{PerFix(latency_ns), PerFix(spacing_ns)};
  const auto shorten_with = [&](Fix fix, Nanos most_latency_ns, Nanos most_spacing_ns) {
    delays.latency[fix] = std::min(latency_ns, most_latency_ns);
    delays.spacing[fix] = std::min(spacing_ns, most_spacing_ns);
  };
  shorten_with(Fix::everything, 0, 0);
  if (is_input_copy(event.kind)) {
    shorten_with(Fix::pinning, kUsualLatency, kUsualSpacing);
    shorten_with(Fix::prefetch, 0, 0);
  } else if (launch.kind != EventKind::call_graph_launch && !is_transfer(event.kind)) {
    const bool loads_module = launch.end_ns - launch.start_ns > kShortestModuleLoad;
    shorten_with(loads_module ? Fix::compile : Fix::dispatch, kUsualLatency, kUsualSpacing / 2);
  }
  return delays;
}

}  // namespace

Moment DeviceReplay::finished_by(Nanos time_ns) const {
  Moment last;
  for (const auto& [stream, ends] : stream_ends_) {
    const auto later = std::ranges::upper_bound(ends, time_ns, {}, &Moment::real_ns);
    if (later != ends.begin()) {
      const Moment& end = *std::prev(later);
      last = {std::max(last.real_ns, end.real_ns), latest(last.replayed, end.replayed)};
    }
  }
  return last;
}

PerFix DeviceReplay::admit(Device& device, const Item& item, const PerFix& launched) {
  if (device.recent_starts.size() < kQueueDepth) {
    return launched;
  }
  const Moment& oldest = device.recent_starts.front();
  device.recent_starts.pop_front();
  return oldest.real_ns <= item.launch.end_ns ? latest(launched, oldest.replayed) : launched;
}

DeviceReplay::Outcome DeviceReplay::run(const Item& item, const WorkProfile& profile,
                                        const PerFix& launched, bool waits) {
  const Event& event = item.event;
  if (stream_ends_.size() > kMostStreams) {
    // The streams that are done are as good as one.
    const Moment done = finished_by(item.at_ns);
    std::erase_if(stream_ends_,
                  [&](const auto& stream) { return stream.second.back().real_ns <= item.at_ns; });
    stream_ends_[{-1, 0}].clear();
    stream_ends_[{-1, 0}].push_back(done);
  }
  Device& device = devices_[event.device];
  SlidingVector<Moment>& ends = stream_ends_[{event.device, event.track}];
  while (ends.size() > kMostEndsPerStream || (ends.size() > 1 && ends[1].real_ns <= item.at_ns)) {
    ends.pop_front();
  }
  const Moment stream_end = ends.empty() ? Moment() : ends.back();
  // A graph takes one place in the launch queue, however many nodes it has.
  const bool in_graph = item.launch.kind == EventKind::call_graph_launch;

  Outcome outcome{.launched = in_graph ? launched : admit(device, item, launched),
                  .started = PerFix(event.start_ns),
                  .queued = stream_end.real_ns > item.launch.end_ns};
  if (item.launch.basis >= Launch::Basis::estimated) {
    Moment free = stream_end;
    if (waits || event.start_ns > std::max(free.real_ns, item.launch.end_ns) + kSuspiciousDelay) {
      const Moment awaited = finished_by(event.start_ns);
      free = {std::max(free.real_ns, awaited.real_ns), latest(free.replayed, awaited.replayed)};
    }
    const Delays delays = delays_of(item, free.real_ns);
    // What the first operation waited for is not in the recording, and starts the clock.
    const bool is_first = device.end.real_ns == kDawn && !origin_;
    outcome.started = outcome.launched +
                      (is_first ? PerFix(event.start_ns - item.launch.start_ns) : delays.latency);
    if (free.real_ns != kDawn) {
      outcome.started = latest(outcome.started, free.replayed + delays.spacing);
    }
  }

  const PerFix ended = outcome.started + durations_of(event, profile);
  ends.push_back({std::max(event.end_ns, stream_end.real_ns), latest(ended, stream_end.replayed)});
  if (!in_graph) {
    device.recent_starts.push_back({event.start_ns, outcome.started});
  }
  if (device.end.real_ns == kDawn) {
    device.end.replayed = origin_.value_or(outcome.started);
  }
  const PerFix device_end = latest(device.end.replayed, ended);
  outcome.growth = device_end - device.end.replayed;
  device.end = {std::max(device.end.real_ns, event.end_ns), device_end};
  all_end_ns_ = std::max(all_end_ns_, event.end_ns);
  return outcome;
}

void DeviceReplay::restart_at(Nanos time_ns) {
  for (auto& [number, device] : devices_) {
    device.end.replayed = PerFix(std::max(device.end.real_ns, time_ns));
    device.recent_starts.clear();
  }
  for (auto& [stream, ends] : stream_ends_) {
    for (Moment& end : ends) {
      end.replayed = PerFix(end.real_ns);
    }
  }
}

}  // namespace whyidle
