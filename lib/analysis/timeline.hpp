#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analysis/sequencer.hpp"
#include "analysis/stretch.hpp"
#include "events/recording.hpp"

namespace whyidle {

struct DeviceGap {
  int device = 0;
  Stretch stretch;
};

struct Period {
  Nanos from_ns = 0;
  Nanos to_ns = 0;

  bool operator==(const Period&) const = default;
};

/// Raw events and gaps, kept for drawing. Times are on the source's clock.
struct Timeline {
  std::vector<Item> items;      ///< Every span has its end.
  std::vector<DeviceGap> gaps;  ///< In time order for each device.
  std::vector<std::string> names;
  std::map<ThreadId, std::string> thread_names;
  /// The middle of a long run, of which only `islands` were kept. Empty if everything was.
  Nanos omitted_from_ns = 0;
  Nanos omitted_to_ns = 0;
  std::vector<Period> islands;  ///< Around the first steady step and the worst. In time order.

  /// The middle without its islands, in time order.
  [[nodiscard]] std::vector<Period> omitted() const;
  /// Whether all events between these times were kept.
  [[nodiscard]] bool covers(Nanos from_ns, Nanos to_ns) const;
  /// Whether any were.
  [[nodiscard]] bool touches(Nanos from_ns, Nanos to_ns) const;
};

/// Keeps the first and the latest events of a run, up to a limit, with the gaps among them.
class TimelineKeeper {
 public:
  explicit TimelineKeeper(std::size_t limit) : half_limit_(limit / 2) {}

  void keep(const Item& item);
  void keep_gap(int device, const Stretch& stretch);

  /// Drops the gaps so far: they were before the first step.
  void forget_gaps();

  Timeline finish(const Recording& recording);

 private:
  void keep_whole(const Item& item);

  std::size_t half_limit_;
  Timeline first_;
  std::deque<Item> latest_items_;
  std::deque<DeviceGap> latest_gaps_;
  std::map<std::pair<ThreadId, std::uint64_t>, Item> open_spans_;
  Nanos now_ns_ = kDawn;
};

}  // namespace whyidle
