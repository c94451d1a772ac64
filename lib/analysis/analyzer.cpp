#include "analysis/analyzer.hpp"

#include <fmt/format.h>

#include <map>
#include <optional>
#include <utility>

#include "analysis/accountant.hpp"
#include "analysis/sequencer.hpp"
#include "analysis/step_finder.hpp"
#include "analysis/step_log.hpp"
#include "analysis/utilization.hpp"

namespace whyidle {

/// A device with less than this part of the busiest one's work was only touched in passing.
constexpr Nanos kStrayDeviceDivisor = 1000;

/// The pipeline: order, account, group into steps, log. The stages hold no references to each
/// other, so a copy of them all can be finished while the original runs on.
class Analyzer::Stages {
 public:
  Stages(const Recording& recording, AnalyzerOptions options)
      : recording_(recording), on_step_(std::move(options.on_step)) {
    if (options.timeline_limit > 0) {
      keeper_ = std::make_unique<TimelineKeeper>(options.timeline_limit);
    }
  }

  /// The copy draws nothing and calls no one.
  Stages(const Stages& other) : recording_(other.recording_), state_(other.state_) {}
  Stages& operator=(const Stages&) = delete;
  ~Stages() = default;

  void add(const Event& event) { state_.sequencer.add(event); }

  void advance(Nanos watermark_ns) {
    state_.sequencer.release(watermark_ns, recording_.has_calls, items_);
    for (const Item& item : items_) {
      pass(item.at_ns);
      note(item.event);
      state_.accountant.take(item, recording_);
      if (keeper_) {
        keeper_->keep(item);
      }
    }
    pass(state_.sequencer.frontier_ns());
  }

  RankSummary finish() {
    advance(kNever);
    state_.accountant.finish();
    find_steps();
    state_.finder.finish(found_);
    log_steps();

    RankSummary summary{.origin_ns = state_.origin_ns.value_or(0),
                        .warnings = recording_.warnings,
                        .partial = recording_.partial,
                        .timeline = keeper_ ? keeper_->finish(recording_) : Timeline(),
                        .collectives = state_.accountant.take_collectives(),
                        .has_rank = recording_.rank.has_value(),
                        .world_size = recording_.world_size,
                        .run = recording_.run,
                        .overhead = recording_.overhead};
    Nanos most_work_ns = 0;
    for (const auto& [device, log] : state_.logs) {
      most_work_ns = std::max(most_work_ns, log.kernel_ns());
    }
    for (auto& [device, log] : state_.logs) {
      // Such a device is idle by intent, and its gaps would drown the others'.
      if (log.kernel_ns() < most_work_ns / kStrayDeviceDivisor) {
        summary.warnings.push_back(
            {"stray_device", 1,
             fmt::format("GPU {} did next to no work, and is left out.", device)});
      } else {
        summary.devices.push_back(report_on(device, log, summary));
      }
    }
    complete_evidence(summary);
    add_warning(
        summary.warnings,
        {"late_records", state_.sequencer.late_count(),
         "Some records arrived after their time had been analyzed, and count only in part."});
    return summary;
  }

 private:
  struct State {
    Sequencer sequencer;
    Accountant accountant;
    StepFinder finder;
    std::map<int, StepLog> logs;
    std::optional<Nanos> origin_ns;  // The start of the first step.
    std::int64_t next_index = 0;
    std::int64_t steps_missed = 0;
    Nanos first_ns = kNever;  // Of any event.
    Nanos last_ns = kDawn;
    bool saw_mark = false;
    bool saw_pause = false;
    bool saw_loader = false;
    bool saw_checkpoint = false;
  };

  void note(const Event& event) {
    if (event.kind != EventKind::untimed) {
      state_.first_ns = std::min(state_.first_ns, event.start_ns);
      state_.last_ns =
          std::max(state_.last_ns, event.end_ns == kNever ? event.start_ns : event.end_ns);
    }
    state_.saw_pause |= event.kind == EventKind::pause;
    state_.saw_loader |= is_loader(event.kind);
    state_.saw_checkpoint |= is_checkpoint(event.kind);
    if (event.kind == EventKind::step && !std::exchange(state_.saw_mark, true) &&
        !state_.finder.has_found_any()) {
      // What came before the first mark was setup, unless it has already proved to be steps.
      state_.accountant.restart_at(event.start_ns);
      state_.finder = {};
      if (keeper_) {
        keeper_->forget_gaps();
      }
    }
  }

  void pass(Nanos time_ns) {
    state_.accountant.pass(time_ns, recording_.names, keeper_.get());
    find_steps();
  }

  void find_steps() {
    while (std::optional<Piece> piece = state_.accountant.take_finished_piece()) {
      if (piece->untraced) {
        state_.finder.take({.cues = piece->cues}, found_);
        state_.finder.finish(found_);
      } else {
        const std::int64_t missed = std::max(piece->steps_missed, state_.steps_missed);
        state_.next_index += missed - std::exchange(state_.steps_missed, missed);
        state_.finder.take(std::move(*piece), found_);
      }
      log_steps();
    }
  }

  void log_steps() {
    for (const FoundStep& step : found_) {
      if (!state_.origin_ns) {
        for (const Share& share : step.work.shares) {
          state_.origin_ns =
              std::min(state_.origin_ns.value_or(kNever), share.end_ns - share.time.wall_ns);
        }
      }
      const std::int64_t index = step.joins_previous ? state_.next_index - 1 : state_.next_index++;
      for (const Share& share : step.work.shares) {
        StepLog& log = state_.logs[share.device];
        if (step.joins_previous && !log.empty()) {
          log.extend(share);
          continue;
        }
        const StepReport& added = log.add(share, index, step.source, state_.origin_ns.value_or(0));
        if (on_step_) {
          on_step_(share.device, added);
        }
      }
    }
    found_.clear();
  }

  DeviceReport report_on(int device, StepLog& log, RankSummary& summary) const {
    DeviceReport report{
        .rank = recording_.rank.value_or(0), .device = device, .host = recording_.host};
    if (const auto name = recording_.device_names.find(device);
        name != recording_.device_names.end()) {
      report.name = name->second;
    }
    const bool inferred = !state_.accountant.saw_leading_loader() &&
                          log.infer_loader(device, summary.origin_ns, summary.timeline);
    const Tally tally = log.write_to(report, recording_.names);
    report.utilization = utilization_of(report.steady, tally);
    summary.evidence.tally += tally;

    const auto set = [&](Cause cause, bool observed) {
      report.visibility[static_cast<std::size_t>(cause)] =
          observed || report.total.gap_ns(cause) > 0 ? Visibility::observed
                                                     : Visibility::not_observed;
    };
    set(Cause::data_loader, state_.saw_loader || recording_.watches_loader);
    set(Cause::host_launch, recording_.has_calls);
    set(Cause::checkpoint, state_.saw_checkpoint || recording_.watches_checkpoints);
    if (inferred) {
      report.visibility[static_cast<std::size_t>(Cause::data_loader)] = Visibility::inferred;
    }
    return report;
  }

  void complete_evidence(RankSummary& summary) const {
    if (summary.devices.empty()) {
      return;
    }
    Evidence& evidence = summary.evidence;
    evidence.loader = recording_.names[evidence.tally.loader.name];
    evidence.optimizer = recording_.names[evidence.tally.optimizer.name];
    evidence.checkpoint = recording_.names[evidence.tally.checkpoint.name];
    evidence.is_pytorch = recording_.is_pytorch || recording_.watches_loader;
    evidence.held_ns = state_.last_ns - state_.first_ns;
    if (state_.saw_pause) {
      return;  // The GPU may well have worked before the first traced step, and after the last.
    }
    evidence.held_before_ns = evidence.held_after_ns = kNever;
    for (const DeviceReport& device : summary.devices) {
      const Nanos start_ns = summary.origin_ns + device.steps.front().start_ns;
      // Without marks, the first step starts with the model's upload and takes in the setup.
      const Nanos setup_ns =
          device.total.gap_ns(Reason::host_code) - device.steady.gap_ns(Reason::host_code);
      evidence.held_before_ns =
          std::min(evidence.held_before_ns, start_ns - state_.first_ns + setup_ns);
      evidence.held_after_ns =
          std::min(evidence.held_after_ns, state_.last_ns - start_ns - device.total.wall_ns);
    }
  }

  const Recording& recording_;
  std::function<void(int, const StepReport&)> on_step_;
  std::unique_ptr<TimelineKeeper> keeper_;
  State state_;
  std::vector<Item> items_;       // Scratch space.
  std::vector<FoundStep> found_;  // Scratch space.
};

Analyzer::Analyzer(const Recording& recording, AnalyzerOptions options)
    : stages_(std::make_unique<Stages>(recording, std::move(options))) {}

Analyzer::~Analyzer() = default;

void Analyzer::add(const Event& event) {
  stages_->add(event);
}

void Analyzer::advance(Nanos watermark_ns) {
  stages_->advance(watermark_ns);
}

RankSummary Analyzer::snapshot() const {
  return Stages(*stages_).finish();
}

RankSummary Analyzer::finish() {
  return stages_->finish();
}

}  // namespace whyidle
