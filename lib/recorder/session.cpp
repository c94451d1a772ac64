#include "recorder/session.hpp"

#include <algorithm>
#include <utility>

#include "recorder/clock.hpp"
#include "recorder/marks.hpp"
#include "recorder/message.hpp"
#include "recorder/process.hpp"
#include "recorder/publish.hpp"

namespace whyidle {

RecordingSession::RecordingSession(const Options& options, AnalyzerOptions analysis,
                                   std::unique_ptr<DeviceSource> source)
    : recording_{.rank = rank_from_environment()},
      analyzer_(recording_, std::move(analysis)),
      writer_(recording_),
      output_(options, recording_.rank),
      source_(std::move(source)),
      drained_ns_(now_ns()) {}

void RecordingSession::collect() {
  if (!source_) {
    return;
  }
  const DeviceSource::Progress progress = source_->collect(recording_, *this);
  drain_marks();  // Second, so that every mark older than the watermark is in.
  settled_ns_ = progress.settled_ns;
  advance(progress.watermark_ns);
  if (progress.ended) {
    stop_source();
  }
}

void RecordingSession::cut_short(std::string_view code, std::string_view text) {
  if (source_) {
    say(text);
    recording_.partial = true;
    recording_.warn(code, text);
    stop_source();
  }
}

void RecordingSession::abandon() noexcept {
  marks::disable();
  source_.reset();
}

RankSummary RecordingSession::snapshot() {
  collect();
  return analyzer_.snapshot();
}

void RecordingSession::close() {
  if (source_) {
    stop_source();
  }
}

RankSummary RecordingSession::finish(bool should_publish) {
  RankSummary summary = analyzer_.finish();
  const bool is_last = output_.close();
  if (should_publish) {
    publish(summary, output_, is_last);
  }
  return summary;
}

void RecordingSession::add(const Event& event) {
  saw_work_ = saw_work_ || is_operation(event.kind) || submits_work(event.kind);
  const bool on_thread = is_call(event.kind) || is_span(event.kind);
  if (on_thread && event.track != named_thread_ && event.track != 0) {
    named_thread_ = event.track;
    if (!recording_.thread_names.contains(event.track)) {
      recording_.thread_names.emplace(event.track, thread_name(event.track));
    }
  }
  writer_.add(event);
  analyzer_.add(event);
}

void RecordingSession::advance(Nanos watermark_ns) {
  writer_.advance(watermark_ns, std::max(settled_ns_, watermark_ns));
  output_.append(writer_.take(), saw_work_);
  analyzer_.advance(watermark_ns);
}

void RecordingSession::stop_source() {
  marks::disable();
  std::exchange(source_, nullptr)->stop(recording_, *this);
  drain_marks();
  writer_.finish();
  output_.append(writer_.take(), saw_work_);
}

void RecordingSession::drain_marks() {
  marks::drain(recording_, *this, std::exchange(drained_ns_, now_ns()));
}

}  // namespace whyidle
