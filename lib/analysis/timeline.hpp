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

/// Raw events and gaps, kept for drawing. Times are on the source's clock.
struct Timeline {
  std::vector<Item> items;      ///< Every span has its end.
  std::vector<DeviceGap> gaps;  ///< In time order for each device.
  std::vector<std::string> names;
  std::map<ThreadId, std::string> thread_names;
  /// The middle of a long run, of which nothing was kept. Empty if everything was.
  Nanos omitted_from_ns = 0;
  Nanos omitted_to_ns = 0;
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
