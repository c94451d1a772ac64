#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "analysis/rank_summary.hpp"
#include "events/event_sink.hpp"
#include "events/recording.hpp"

namespace whyidle {

struct AnalyzerOptions {
  /// How many raw events and gaps to keep for drawing: the first half and the latest half.
  std::size_t timeline_limit = 0;
  /// Called as each step closes on each device. Warm-up is not known yet, and is never set.
  std::function<void(int device, const StepReport&)> on_step;
};

/// Turns one process's events into steps, with a cause for every gap. It works behind the
/// source's watermark, and holds a window of events and a small summary of each step.
/// The result depends on the events alone, not on their order or on where the watermarks fell.
class Analyzer final : public EventSink {
 public:
  /// `recording` must outlive the analyzer.
  explicit Analyzer(const Recording& recording, AnalyzerOptions options = {});
  Analyzer(const Analyzer&) = delete;
  Analyzer& operator=(const Analyzer&) = delete;
  ~Analyzer() override;

  void add(const Event& event) override;
  void advance(Nanos watermark_ns) override;

  /// What finish() would return now, without a timeline. The analysis goes on undisturbed.
  [[nodiscard]] RankSummary snapshot() const;

  /// Ends the analysis. Call nothing after it.
  RankSummary finish();

 private:
  class Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace whyidle
