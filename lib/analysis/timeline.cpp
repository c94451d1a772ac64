#include "analysis/timeline.hpp"

#include <algorithm>

namespace whyidle {
namespace {

constexpr std::size_t kMostOpenSpans = 4096;

/// Lengthens the last gap if `gap` only continues it, so that one wait is drawn as one slice.
template <typename Gaps>
void append(Gaps& gaps, const DeviceGap& gap) {
  const auto label = [](const DeviceGap& g) {
    return std::tie(g.device, g.stretch.reason, g.stretch.maybe_loader);
  };
  if (!gaps.empty() && gaps.back().stretch.end_ns == gap.stretch.start_ns &&
      label(gaps.back()) == label(gap)) {
    Stretch& last = gaps.back().stretch;
    const bool names_phase = last.location == 0 && last.reason != Reason::host_code;
    if (names_phase || gap.stretch.duration_ns() > last.duration_ns()) {
      last.location = gap.stretch.location;
    }
    last.end_ns = gap.stretch.end_ns;
  } else {
    gaps.push_back(gap);
  }
}

}  // namespace

std::vector<Period> Timeline::omitted() const {
  std::vector<Period> periods;
  Nanos from_ns = omitted_from_ns;
  for (const Period& island : islands) {
    periods.push_back({from_ns, island.from_ns});
    from_ns = island.to_ns;
  }
  periods.push_back({from_ns, omitted_to_ns});
  std::erase_if(periods, [](const Period& period) { return period.to_ns <= period.from_ns; });
  return periods;
}

bool Timeline::covers(Nanos from_ns, Nanos to_ns) const {
  return omitted_to_ns <= omitted_from_ns || to_ns <= omitted_from_ns || from_ns >= omitted_to_ns ||
         std::ranges::any_of(islands, [&](const Period& island) {
           return island.from_ns <= from_ns && to_ns <= island.to_ns;
         });
}

bool Timeline::touches(Nanos from_ns, Nanos to_ns) const {
  return from_ns <= omitted_from_ns || to_ns >= omitted_to_ns ||
         std::ranges::any_of(islands, [&](const Period& island) {
           return from_ns < island.to_ns && island.from_ns < to_ns;
         });
}

void TimelineKeeper::keep(const Item& item) {
  const Event& event = item.event;
  now_ns_ = item.at_ns;
  if (event.kind == EventKind::span_end) {
    if (auto open = open_spans_.extract({event.track, event.id})) {
      open.mapped().event.end_ns = std::max(event.start_ns, open.mapped().event.start_ns);
      keep_whole(open.mapped());
    }
  } else if (is_span(event.kind) && event.end_ns == kNever) {
    if (open_spans_.size() < kMostOpenSpans) {
      open_spans_[{event.track, event.id}] = item;
    }
  } else if (event.kind != EventKind::untimed && event.kind < EventKind::span_end) {
    keep_whole(item);
  }
}

void TimelineKeeper::keep_whole(const Item& item) {
  if (first_.items.size() < half_limit_) {
    first_.items.push_back(item);
    first_.omitted_from_ns = now_ns_;
    first_.omitted_to_ns = now_ns_;
    return;
  }
  latest_items_.push_back(item);
  if (latest_items_.size() > half_limit_) {
    first_.omitted_to_ns = std::max(first_.omitted_to_ns, latest_items_.front().at_ns);
    latest_items_.pop_front();
    while (!latest_gaps_.empty() && latest_gaps_.front().stretch.end_ns < first_.omitted_to_ns) {
      latest_gaps_.pop_front();
    }
  }
}

void TimelineKeeper::keep_gap(int device, const Stretch& stretch) {
  if (latest_items_.empty()) {
    append(first_.gaps, {device, stretch});
  } else {
    append(latest_gaps_, {device, stretch});
  }
}

void TimelineKeeper::forget_gaps() {
  first_.gaps.clear();
  latest_gaps_.clear();
}

Timeline TimelineKeeper::finish(const Recording& recording) {
  Timeline timeline = std::move(first_);
  timeline.items.insert(timeline.items.end(), latest_items_.begin(), latest_items_.end());
  timeline.gaps.insert(timeline.gaps.end(), latest_gaps_.begin(), latest_gaps_.end());
  for (auto& [key, item] : open_spans_) {
    item.event.end_ns = std::max(now_ns_, item.event.start_ns);
    timeline.items.push_back(item);
  }
  for (NameId id = 0; id < recording.names.size(); ++id) {
    timeline.names.emplace_back(recording.names[id]);
  }
  timeline.thread_names = recording.thread_names;
  return timeline;
}

}  // namespace whyidle
