#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "analysis/analyzer.hpp"
#include "capture_file/writer.hpp"
#include "recorder/capture_output.hpp"
#include "recorder/device_source.hpp"
#include "recorder/options.hpp"

namespace whyidle {

/// One recording, from start to stop. It feeds the marks and the device's records to the analyzer
/// and to the capture alike, so that the two agree. Only the recorder's thread uses it.
class RecordingSession final : private EventSink {
 public:
  RecordingSession(const Options& options, AnalyzerOptions analysis,
                   std::unique_ptr<DeviceSource> source);

  /// Passes on what has arrived since the last call.
  void collect();

  /// Records nothing more. What was recorded is kept, marked partial, with this warning.
  void cut_short(std::string_view code, std::string_view text);

  /// Stops tracing at once, after a failure. Call nothing after it.
  void abandon() noexcept;

  RankSummary snapshot();

  /// Takes in the last records and ends the capture. Call only finish() after it.
  void close();

  /// Ends the analysis; with `should_publish`, also as publish() does.
  RankSummary finish(bool should_publish);

 private:
  void add(const Event& event) override;
  void advance(Nanos watermark_ns) override;
  void stop_source();
  void drain_marks();

  Recording recording_;
  Analyzer analyzer_;
  CaptureWriter writer_;
  CaptureOutput output_;
  std::unique_ptr<DeviceSource> source_;  // Empty once it has stopped.
  Nanos drained_ns_;
  Nanos settled_ns_ = kDawn;
  ThreadId named_thread_ = 0;
  bool saw_work_ = false;
};

}  // namespace whyidle
