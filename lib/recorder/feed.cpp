#include "recorder/feed.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "recorder/clock.hpp"
#include "recorder/marks.hpp"
#include "recorder/message.hpp"
#include "recorder/signal.hpp"

namespace whyidle {
namespace {

/// How long queued work is waited for. A snapshot may be taken in the training loop.
constexpr Nanos kPatienceAtStop = kSecond;
constexpr Nanos kPatienceAtSnapshot = 200 * kMillisecond;

}  // namespace

template <typename Use>
void Feed::for_each_open(const Use& use) {
  for (auto& [id, consumer] : consumers_) {
    if (!consumer.is_closed()) {
      use(consumer);
    }
  }
}

void Feed::attach(recorder::Id id, const recorder::Setup& setup,
                  std::unique_ptr<DeviceSource> source) {
  if (source) {
    source_ = std::move(source);
    news_ = {};
    drained_ns_ = now_ns();
    consumers_.try_emplace(id, setup, kDawn);
    marks::enable();
    return;
  }
  collect();
  const Nanos start_ns = now_ns();
  Consumer& consumer = consumers_.try_emplace(id, setup, start_ns).first->second;
  if (!source_) {
    consumer.recording().warn("cupti_failed", "CUPTI failed just as the recording began.");
    consumer.close();
    return;
  }
  // What a thread is in the midst of still explains its gaps. A part of a step is no step.
  for (Event span : marks::open_spans()) {
    if (span.kind != EventKind::step && span.kind != EventKind::optimizer) {
      span.start_ns = start_ns;
      consumer.take(span, news_.names);
    }
  }
}

void Feed::collect() {
  if (!source_) {
    return;
  }
  progress_ = source_->collect(news_, *this);
  drain_marks();  // Second, so that every mark older than the watermark is in.
  advance(progress_.watermark_ns);
  if (!news_.device_names.empty()) {
    // A session may start before CUDA does. This runs before the handlers that CUDA has added
    // since.
    [[maybe_unused]] static const int registered = std::atexit(recorder::finish_all);
  }
  if (progress_.ended) {
    stop_source();
  }
}

std::optional<RankSummary> Feed::snapshot(recorder::Id id) {
  const auto found = consumers_.find(id);
  if (found == consumers_.end()) {
    return std::nullopt;
  }
  await_work(now_ns(), kPatienceAtSnapshot);
  return found->second.snapshot();
}

void Feed::close(recorder::Id id) {
  const auto found = consumers_.find(id);
  if (found == consumers_.end() || found->second.is_closed()) {
    return;
  }
  const auto is_open = [](const auto& entry) { return !entry.second.is_closed(); };
  if (std::ranges::count_if(consumers_, is_open) == 1) {
    stop_source();
  } else {
    close_one_of_several(found->second);
  }
}

std::optional<RankSummary> Feed::finish(recorder::Id id) {
  const auto entry = consumers_.extract(id);
  return entry ? std::optional(entry.mapped().finish()) : std::nullopt;
}

void Feed::cut_short(std::string_view code, std::string_view text) {
  if (source_) {
    say(text);
    news_.partial = true;
    news_.warn(code, text);
    stop_source();
  }
}

void Feed::abandon() noexcept {
  marks::disable();
  source_.reset();
  consumers_.clear();
}

void Feed::add(const Event& event) {
  for_each_open([&](Consumer& consumer) { consumer.take(event, news_.names); });
}

void Feed::advance(Nanos watermark_ns) {
  for_each_open([&](Consumer& consumer) { consumer.pass(watermark_ns, progress_.settled_ns); });
}

void Feed::await_work(Nanos until_ns, Nanos patience_ns) {
  constexpr Nanos kPause = 5 * kMillisecond;
  collect();
  for (Nanos waited_ns = 0; source_ && progress_.delivered_ns < until_ns && waited_ns < patience_ns;
       waited_ns += kPause) {
    Signal().wait(kPause);
    collect();
  }
}

void Feed::close_one_of_several(Consumer& consumer) {
  drain_marks();
  const Nanos end_ns = now_ns();
  consumer.end_at(end_ns, marks::open_spans());
  await_work(end_ns, kPatienceAtStop);
  if (consumer.is_closed()) {
    return;
  }
  // A forced flush would bring the rest, but take the times of unfinished work from the others.
  if (progress_.delivered_ns < end_ns) {
    consumer.recording().warn("unfinished_work",
                              "The GPU was still busy a second after the stop, so the last records "
                              "are missing. Synchronize before stopping.");
    consumer.take({.start_ns = progress_.delivered_ns, .end_ns = now_ns(), .kind = EventKind::loss},
                  news_.names);
  }
  consumer.close();
}

void Feed::stop_source() {
  marks::disable();
  std::exchange(source_, nullptr)->stop(news_, *this);
  drain_marks();
  const std::vector<Event> open_spans = marks::open_spans();
  for_each_open([&](Consumer& consumer) {
    // Where the recording was cut off, the job had no chance to close them.
    consumer.end_at(kNever, news_.partial ? std::span<const Event>() : open_spans);
    consumer.close();
  });
}

void Feed::drain_marks() {
  marks::drain(news_, *this, std::exchange(drained_ns_, now_ns()));
  for_each_open([&](Consumer& consumer) { consumer.learn(news_); });
  news_.warnings.clear();
}

}  // namespace whyidle
