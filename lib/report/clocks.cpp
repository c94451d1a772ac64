#include "report/clocks.hpp"

namespace whyidle {

bool is_drawn(const RankSummary& rank) {
  return !rank.devices.empty() && !(rank.timeline.items.empty() && rank.timeline.gaps.empty());
}

Nanos clock_offset_of(const RankSummary& rank, const Report& report) {
  // Files need not state their rank, so several can have the same. Their lengths tell them apart,
  // unless they were joined into one device.
  const DeviceReport& own = rank.devices.front();
  Nanos offset_ns = 0;
  for (const DeviceReport& device : report.devices) {
    if (device.rank == own.rank && device.device == own.device) {
      offset_ns = device.clock_offset_ns;
      if (device.total.wall_ns == own.total.wall_ns) {
        break;
      }
    }
  }
  return offset_ns;
}

}  // namespace whyidle
