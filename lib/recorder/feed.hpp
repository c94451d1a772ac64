#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "recorder/consumer.hpp"
#include "recorder/device_source.hpp"
#include "recorder/recorder.hpp"

namespace whyidle {

/// Hands the marks and the device's records to every recording of the process. The source runs for
/// as long as one of them is open. Only the recorder's thread uses it.
class Feed final : private EventSink {
 public:
  [[nodiscard]] bool has_source() const { return source_ != nullptr; }

  /// `source` is needed unless has_source().
  void attach(recorder::Id id, const recorder::Setup& setup, std::unique_ptr<DeviceSource> source);

  /// Passes on what has arrived since the last call.
  void collect();

  /// The calls below take an id that was lost to abandon() for a recording with nothing in it.
  std::optional<RankSummary> snapshot(recorder::Id id);
  /// Takes in the recording's last records, and leaves the others running.
  void close(recorder::Id id);
  /// Ends the analysis of a closed recording, and forgets it.
  std::optional<RankSummary> finish(recorder::Id id);

  /// Closes every recording, marked partial, with this warning.
  void cut_short(std::string_view code, std::string_view text);

  /// Stops tracing at once, after a failure, and drops every recording.
  void abandon() noexcept;

 private:
  void add(const Event& event) override;
  void advance(Nanos watermark_ns) override;
  template <typename Use>
  void for_each_open(const Use& use);
  void await_work(Nanos until_ns, Nanos patience_ns);
  void close_one_of_several(Consumer& consumer);
  void stop_source();
  void drain_marks();

  std::map<recorder::Id, Consumer> consumers_;
  std::unique_ptr<DeviceSource> source_;  // Empty once it has stopped.
  Recording news_;                        // The source's. Its warnings are handed on and cleared.
  DeviceSource::Progress progress_;
  Nanos drained_ns_ = 0;
};

}  // namespace whyidle
