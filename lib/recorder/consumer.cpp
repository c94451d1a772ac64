#include "recorder/consumer.hpp"

#include <algorithm>

#include "recorder/message.hpp"
#include "recorder/process.hpp"
#include "recorder/publish.hpp"

namespace whyidle {
namespace {

/// Whether the job, and not a hook or a sampler, answers for closing it.
bool is_marked_by_job(const Event& span) {
  return span.kind == EventKind::step || span.kind == EventKind::range ||
         span.kind == EventKind::compile || is_loader(span.kind) || is_checkpoint(span.kind);
}

}  // namespace

Consumer::Consumer(const recorder::Setup& setup, Nanos start_ns)
    : options_(setup.options),
      is_whole_run_(setup.is_whole_run),
      start_ns_(start_ns),
      recording_{.warnings = setup.warnings},
      rules_(setup.options),
      filter_(start_ns, *this),
      analyzer_(recording_, setup.analysis),
      writer_(recording_) {
  describe_process(recording_);
  if (!setup.options.output.empty()) {
    output_.emplace(setup.options, recording_.rank, is_whole_run_ ? launched_run() : std::nullopt);
  }
}

void Consumer::take(Event event, const NameTable& names) {
  if (event.name != 0) {
    own_names_.resize(names.size());
    NameId& own = own_names_[event.name];
    event.name = own = own != 0 ? own : recording_.names.intern(names[event.name]);
  }
  rules_.apply(event, recording_.names);
  filter_.add(event);
}

void Consumer::learn(const Recording& news) {
  recording_.device_names = news.device_names;
  recording_.device_limits = news.device_limits;
  recording_.watches_loader |= news.watches_loader;
  recording_.watches_checkpoints |= news.watches_checkpoints;
  recording_.partial |= news.partial;
  recording_.overhead = news.overhead;
  for (const Warning& warning : news.warnings) {
    add_warning(recording_.warnings, warning);
  }
}

void Consumer::pass(Nanos watermark_ns, Nanos settled_ns) {
  settled_ns_ = settled_ns;
  filter_.advance(watermark_ns);
}

void Consumer::end_at(Nanos end_ns, std::span<const Event> open_spans) {
  filter_.end_at(end_ns);
  recording_.warn("unbalanced_marks",
                  "A step, phase or range was still open when the recording ended, and lasts to "
                  "its end.",
                  std::ranges::count_if(open_spans, [&](const Event& span) {
                    return span.start_ns >= start_ns_ && is_marked_by_job(span);
                  }));
}

void Consumer::close() {
  is_closed_ = true;
  filter_.finish();
  for (const Warning& warning : rules_.warnings()) {
    add_warning(recording_.warnings, warning);
  }
  writer_.finish();
  write();
}

RankSummary Consumer::finish() {
  RankSummary summary = analyzer_.finish();
  if (output_) {
    const bool is_last = output_->close();
    (is_whole_run_ ? publish_run : publish_session)(summary, *output_, is_last, options_);
  }
  return summary;
}

void Consumer::add(const Event& event) {
  saw_work_ = saw_work_ || is_operation(event.kind) || submits_work(event.kind);
  const bool on_thread = is_call(event.kind) || is_span(event.kind);
  if (on_thread && event.track != named_thread_ && event.track != 0) {
    named_thread_ = event.track;
    if (!recording_.thread_names.contains(event.track)) {
      recording_.thread_names.emplace(event.track, thread_name(event.track));
    }
  }
  if (output_) {
    writer_.add(event);
  }
  analyzer_.add(event);
}

void Consumer::advance(Nanos watermark_ns) {
  if (output_) {
    writer_.advance(watermark_ns, std::max(settled_ns_, watermark_ns));
    write();
  }
  analyzer_.advance(watermark_ns);
}

void Consumer::write() {
  if (!output_ || output_->failed()) {
    writer_.take();
    return;
  }
  output_->append(writer_.take(), saw_work_);
  if (output_->failed()) {
    say(output_->problem(), is_whole_run_
                                ? ". The job goes on, and its summary will still be printed."
                                : ". The session goes on in memory.");
  }
}

}  // namespace whyidle
