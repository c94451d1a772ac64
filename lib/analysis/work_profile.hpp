#pragma once

#include <optional>
#include <vector>

#include "analysis/sequencer.hpp"
#include "analysis/tally.hpp"
#include "events/recording.hpp"

namespace whyidle {

/// How an operation used its device, as far as its name and its launch tell.
struct WorkProfile {
  bool on_tensor_cores = false;
  bool plain_matmul = false;  ///< Matrix work that could be on them.
  bool half_precision = false;
  bool compiled = false;
  bool fused_optimizer = false;
  std::optional<double> fill;  ///< The share of SMs that had a block.
  double occupancy = 0;        ///< The share of warp slots that were taken.
  double pinned_bytes_per_ns = 0;
};

/// Rounded. Neither may be negative.
inline Nanos part_of(Nanos duration_ns, double share) {
  return static_cast<Nanos>((share * static_cast<double>(duration_ns)) + 0.5);
}

class WorkProfiler {
 public:
  /// Valid until the next call.
  const WorkProfile& profile(const Event& operation, const Recording& recording);

 private:
  std::vector<std::optional<WorkProfile>> by_name_;
  WorkProfile latest_;
};

void count_operation(const Item& item, const WorkProfile& profile, Tally& tally);

/// Counts a host span or a gauge's reading.
void count_event(const Event& event, Tally& tally);

}  // namespace whyidle
