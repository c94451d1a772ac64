#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "analysis/collective_record.hpp"
#include "analysis/ranks/collective_namer.hpp"
#include "analysis/stretch.hpp"

namespace whyidle {

/// Whether a log with this stride keeps the collective that has this place in its channel.
/// It depends on nothing else, so all ranks keep the same ones.
constexpr bool is_sampled(std::uint32_t ordinal, std::uint32_t stride) {
  constexpr std::uint32_t kBlock = 1024;
  return (ordinal / kBlock) % stride == 0;
}

/// Keeps a record of one device's collectives: of all at first, and of an even sample in a long
/// run.
class CollectiveLog {
 public:
  /// Takes all of the device's time, in order.
  void book(const Stretch& stretch);

  /// The time before the kernel must have been booked.
  void begin(const Event& kernel, const CollectiveName& name);

  [[nodiscard]] bool empty() const { return kept_.channels.empty(); }

  /// Call nothing after it.
  DeviceCollectives finish(int device);

 private:
  std::uint16_t channel_of(const CollectiveNote& note);
  void keep(CollectiveRecord record);
  void thin();

  DeviceCollectives kept_;
  std::vector<std::uint32_t> kernel_counts_;  // By channel.
  std::deque<CollectiveRecord> running_;
  std::array<Nanos, kLabels> lead_ns_{};
  bool omitted_last_ = false;
};

}  // namespace whyidle
