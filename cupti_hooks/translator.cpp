#include "cupti_hooks/translator.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "events/classify.hpp"

namespace whyidle::cupti {
namespace {

std::string demangle(const std::string& name) {
  // Without this check a kernel named "f" would come out as "float".
  if (!name.starts_with("_Z")) {
    return name;
  }
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return readable ? readable.get() : name;
}

const Call* find_call(const CallTable& calls, const Record& record) {
  const auto& domain = record.type == Record::Type::runtime_call ? calls.runtime : calls.driver;
  const auto found = domain.find(record.name);
  return found != domain.end() ? &found->second : nullptr;
}

void warn_of_drops(Recording& recording, std::int64_t count) {
  recording.warn("dropped_records", "CUPTI dropped a record.", count);
}

}  // namespace

Translator::Translator(CallTable calls, Nanos start_ns)
    : calls_(std::move(calls)), timebase_(start_ns), watermark_(start_ns), settled_ns_(start_ns) {}

void Translator::observe_clock(std::uint64_t reading, Interval when, Recording& recording,
                               EventSink& sink) {
  if (const auto doubtful = timebase_.observe(reading, when)) {
    recording.warn("clock_jump", "The clock was set while recording. Times were corrected for it.");
    sink.add({.start_ns = doubtful->start_ns, .end_ns = doubtful->end_ns, .kind = EventKind::loss});
  }
}

void Translator::translate(const Batch& batch, Recording& recording, EventSink& sink) {
  std::vector<Name> names;
  names.reserve(batch.names.size());
  for (const std::string& name : batch.names) {
    names.push_back(name_of(name, recording.names));
  }
  recording.device_names.insert(batch.device_names.begin(), batch.device_names.end());

  std::int64_t zeroed = 0;
  std::int64_t out_of_range = 0;
  bool lost_call = false;
  for (const Record& record : batch.records) {
    const auto times = timebase_.map(record.start, record.end, batch.completed_ns);
    const auto count_if_untimed = [&] {
      (record.start == 0 || record.end == 0 ? zeroed : out_of_range) += times ? 0 : 1;
    };
    const Interval when = times.value_or(Interval{batch.completed_ns, batch.completed_ns});
    Event event{.start_ns = when.start_ns, .end_ns = when.end_ns, .track = record.track};
    if (record.type == Record::Type::operation) {
      const Name name = names[record.name];
      event.name = name.id;
      event.kind = record.kind == EventKind::kernel ? name.kernel_kind : record.kind;
      count_if_untimed();
      add_operation(record, event, times.has_value(), batch.completed_ns, sink);
    } else if (record.type == Record::Type::overhead) {
      event.name = names[record.name].id;
      event.kind = record.kind;
      if (times) {
        sink.add(event);
      }
    } else if (const Call* call = find_call(calls_, record)) {
      count_if_untimed();
      lost_call = lost_call || !times;
      if (times) {
        event.name = recording.names.intern(call->name);
        add_call(record, *call, event, sink);
      }
    }
  }

  recording.warn("zero_timestamps", "CUPTI gave a record without its times.", zeroed);
  recording.warn("bad_timestamps", "CUPTI gave a record with impossible times.", out_of_range);
  warn_of_drops(recording, batch.lost);
  if (lost_call || batch.lost > 0) {
    add_loss(std::min(batch.requested_ns, settled_ns_), batch.completed_ns, sink);
  }
}

void Translator::lose(std::int64_t count, Nanos now_ns, Recording& recording, EventSink& sink) {
  warn_of_drops(recording, count);
  add_loss(settled_ns_, now_ns, sink);
}

Watermark::Position Translator::advance(Nanos flushed_ns, std::span<const Nanos> on_loan_since_ns,
                                        EventSink& sink) {
  const Watermark::Position position = watermark_.advance(flushed_ns, on_loan_since_ns);
  settled_ns_ = position.settled_ns;
  if (open_loss_ && open_loss_->later_work_ns != kNever) {
    close_loss(open_loss_->later_work_ns, sink);
  }
  return position;
}

void Translator::close_loss(Nanos end_ns, EventSink& sink) {
  if (open_loss_ && end_ns > open_loss_->noticed_ns) {
    sink.add({.start_ns = open_loss_->noticed_ns, .end_ns = end_ns, .kind = EventKind::loss});
  }
  open_loss_.reset();
}

Translator::Name Translator::name_of(const std::string& mangled, NameTable& names) {
  const auto [known, is_new] = names_.try_emplace(mangled);
  if (is_new) {
    const std::string readable = demangle(mangled);
    known->second = {names.intern(readable), classify_kernel(readable)};
  }
  return known->second;
}

void Translator::add_operation(const Record& record, Event event, bool is_timed, Nanos arrived_ns,
                               EventSink& sink) {
  event.id = ids_.widen(record.correlation);
  event.detail = event.kind == EventKind::collective ? 0 : record.bytes;
  event.device = record.device;
  if (!is_timed) {
    event.kind = EventKind::untimed;
  } else if (open_loss_ && event.id >= open_loss_->first_later_id) {
    open_loss_->later_work_ns = std::min(open_loss_->later_work_ns, event.start_ns);
  }
  watermark_.on_operation(event.id, arrived_ns);
  sink.add(event);
}

void Translator::add_call(const Record& record, const Call& call, Event event, EventSink& sink) {
  event.id = ids_.widen(record.correlation);
  event.kind = call.kind;
  saw_graph_launch_ |= call.kind == EventKind::call_graph_launch;
  if (call.capture == Call::Capture::begins && !record.failed) {
    watermark_.on_capture_begin(event.start_ns);
  } else if (call.capture == Call::Capture::ends) {
    watermark_.on_capture_end(event.end_ns);
  }
  if (open_loss_ && event.id != 0 && event.start_ns > open_loss_->noticed_ns) {
    open_loss_->first_later_id = std::min(open_loss_->first_later_id, event.id);
  }
  watermark_.on_call(event, !record.failed);
  sink.add(event);
}

void Translator::add_loss(Nanos from_ns, Nanos now_ns, EventSink& sink) {
  if (open_loss_) {
    from_ns = std::min(from_ns, open_loss_->noticed_ns);
    now_ns = std::max(now_ns, open_loss_->noticed_ns);
  }
  sink.add({.start_ns = from_ns, .end_ns = now_ns, .kind = EventKind::loss});
  open_loss_ = OpenLoss{.noticed_ns = now_ns};
}

}  // namespace whyidle::cupti
