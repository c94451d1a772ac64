#pragma once

#include <cstdint>
#include <vector>

#include "analysis/piece.hpp"
#include "analysis/timeline.hpp"
#include "events/name_table.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// The finished steps of one device, and what can only be judged over many of them: which were
/// warm-up, and whether a silence before the input copy is a loader that left no span.
class StepLog {
 public:
  /// Times in the returned step count from `origin_ns`.
  const StepReport& add(const Share& share, std::int64_t index, StepSource source, Nanos origin_ns);

  /// Adds a remainder to the last step.
  void extend(const Share& share);

  [[nodiscard]] bool empty() const { return steps_.empty(); }

  /// The time in all steps so far with a kernel on the device.
  [[nodiscard]] Nanos kernel_ns() const;

  /// Relabels the silences as loader time, if most steps have one. Returns whether that accounts
  /// for most of the loader time.
  bool infer_loader(int device, Nanos origin_ns, Timeline& timeline);

  /// Fills in the steps, the totals and the sites, and returns the steady steps' tally.
  /// Leaves the log empty.
  Tally write_to(DeviceReport& report, const NameTable& names);

 private:
  void add_sites(const std::vector<Site>& sites);
  [[nodiscard]] std::size_t count_warmup() const;

  std::vector<StepReport> steps_;
  std::vector<Site> silences_;  // One for each step.
  /// Steps that may prove to be warm-up keep these apart; the last entry holds all the rest.
  std::vector<std::vector<Site>> sites_;
  std::vector<Tally> tallies_;
};

}  // namespace whyidle
