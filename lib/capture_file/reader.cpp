#include "capture_file/reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "capture_file/event_codec.hpp"
#include "capture_file/format.hpp"
#include "capture_file/summary_parts.hpp"
#include "events/text.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

using capture::Cursor;
using capture::InfoField;

enum class Ending : std::uint8_t { trailer, cut_off, damaged };

bool read_exactly(const ByteSource& in, std::string& bytes, std::size_t count) {
  bytes.resize(count);
  bytes.resize(count > 0 ? in(bytes) : 0);
  return bytes.size() == count;
}

void check_header(const ByteSource& in, std::string_view label) {
  std::string header;
  const bool whole = read_exactly(in, header, capture::kFileHeaderBytes);
  if (!is_capture(header)) {
    throw Error(ErrorCode::bad_input, fmt::format("{} is not a whyidle capture", label));
  }
  if (!whole) {
    throw Error(ErrorCode::bad_input, fmt::format("{} is cut off within its header", label));
  }
  const auto major = Cursor(std::string_view(header).substr(capture::kMagic.size())).fixed(2);
  if (major > capture::kMajorVersion) {
    throw Error(ErrorCode::bad_input,
                fmt::format("{} has capture format {}, and this whyidle reads up to {}", label,
                            major, capture::kMajorVersion),
                "Upgrade whyidle.");
  }
}

/// A later minor version may add kinds.
constexpr bool is_known(EventKind kind) {
  return (kind >= EventKind::kernel && is_operation(kind)) || is_call(kind) || is_span(kind) ||
         (kind >= EventKind::span_end && kind <= EventKind::resume);
}

class ChunkReader {
 public:
  ChunkReader(Recording& recording, EventSink& sink) : recording_(recording), sink_(sink) {}

  Ending read_all(const ByteSource& in) {
    std::string header;
    std::string payload;
    while (read_exactly(in, header, capture::kChunkHeaderBytes)) {
      Cursor fields(header);
      const std::string_view type = fields.bytes(4);
      const std::uint64_t size = fields.fixed(4);
      if (size > capture::kLargestChunkBytes) {
        return Ending::damaged;
      }
      if (!read_exactly(in, payload, size)) {
        break;
      }
      if (fields.fixed(4) != capture::crc32(payload, capture::crc32(type)) ||
          !read_chunk(type, Cursor(payload))) {
        return Ending::damaged;
      }
      if (type == capture::kTrailerChunk) {
        return Ending::trailer;
      }
    }
    return Ending::cut_off;
  }

  /// Records come out of order, so the last stretch before a cut has holes that are not idle time.
  void mark_unsettled_end() {
    const Nanos from_ns = std::max(settled_ns_, earliest_ns_);
    if (from_ns < latest_ns_) {
      sink_.add({.start_ns = from_ns, .end_ns = latest_ns_, .kind = EventKind::loss});
    }
  }

 private:
  bool read_chunk(std::string_view type, Cursor payload) {
    std::vector<Event> events;
    std::optional<Nanos> watermark_ns;
    try {
      if (type == capture::kNamesChunk) {
        read_names(payload);
      } else if (type == capture::kInfoChunk) {
        read_info(payload);
      } else if (type == capture::kEventsChunk) {
        for (capture::EventCodec codec; !payload.done();) {
          events.push_back(codec.get(payload));
        }
      } else if (type == capture::kWatermarkChunk) {
        watermark_ns = static_cast<Nanos>(payload.delta(0));
        settled_ns_ = static_cast<Nanos>(payload.delta(*watermark_ns));
      }
    } catch (const Error&) {
      return false;
    }
    // Outside the try block: what the sink throws is no fault of the file.
    for (const Event& event : events) {
      deliver(event);
    }
    if (watermark_ns) {
      sink_.advance(*watermark_ns);
    }
    return true;
  }

  void read_names(Cursor& payload) {
    if (payload.varint() != names_.size()) {
      throw Error(ErrorCode::bad_input, "names are missing");
    }
    while (!payload.done()) {
      names_.push_back(recording_.names.intern(payload.text()));
    }
  }

  void read_info(Cursor& payload) {
    recording_.warnings.clear();
    while (!payload.done()) {
      const std::uint64_t tag = payload.varint();
      Cursor value(payload.text());
      if (tag <= 0xFF) {
        read_info_field(static_cast<InfoField>(tag), value);
      }
    }
  }

  void read_info_field(InfoField field, Cursor& value) {
    if (field < InfoField::flags || field > InfoField::overhead) {
      return;
    }
    const std::uint64_t number = value.varint();
    switch (field) {
      case InfoField::flags:
        recording_.has_calls = (number & capture::kHasCalls) != 0;
        recording_.watches_loader = (number & capture::kWatchesLoader) != 0;
        recording_.watches_checkpoints = (number & capture::kWatchesCheckpoints) != 0;
        recording_.partial = (number & capture::kPartial) != 0;
        recording_.is_pytorch = (number & capture::kIsPytorch) != 0;
        break;
      case InfoField::rank:
        recording_.rank = static_cast<int>(number);
        break;
      case InfoField::device_name:
        recording_.device_names[static_cast<int>(number)] = value.text();
        break;
      case InfoField::thread_name:
        recording_.thread_names[static_cast<ThreadId>(number)] = value.text();
        break;
      case InfoField::device_limits: {
        Cursor numbers(value.text());
        const auto next = [&] { return static_cast<std::int64_t>(numbers.varint() & INT32_MAX); };
        recording_.device_limits[static_cast<int>(number)] = {next(), next(), next(), next(),
                                                              next()};
        break;
      }
      case InfoField::process:
        recording_.world_size = number > 0 ? std::optional(static_cast<int>(number)) : std::nullopt;
        recording_.host = value.text();
        recording_.run = value.text();
        break;
      case InfoField::overhead: {
        capture::Decoder overhead(value.text());
        capture::code(overhead, recording_.overhead.emplace());
        break;
      }
      case InfoField::warning: {
        const std::string_view code = value.text();
        recording_.warn(code, value.text(), static_cast<std::int64_t>(number));
        break;
      }
    }
  }

  void deliver(Event event) {
    if (!is_known(event.kind)) {
      return;
    }
    event.name = event.name < names_.size() ? names_[event.name] : 0;
    if (event.kind != EventKind::untimed) {
      earliest_ns_ = std::min(earliest_ns_, event.start_ns);
      latest_ns_ = std::max(latest_ns_, event.end_ns == kNever ? event.start_ns : event.end_ns);
    }
    sink_.add(event);
  }

  Recording& recording_;
  EventSink& sink_;
  std::vector<NameId> names_{0};  // From the file's ids to the recording's.
  Nanos settled_ns_ = kDawn;
  Nanos earliest_ns_ = kNever;
  Nanos latest_ns_ = kDawn;
};

}  // namespace

bool is_capture(std::string_view first_bytes) {
  return first_bytes.starts_with(capture::kMagic);
}

void read_capture(const std::filesystem::path& path, Recording& recording, EventSink& sink) {
  std::ifstream in(path, std::ios::binary);
  if (!in) {
    throw Error(ErrorCode::io,
                fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  const auto read = [&](std::span<char> buffer) {
    in.read(buffer.data(), static_cast<std::streamsize>(buffer.size()));
    return static_cast<std::size_t>(in.gcount());
  };
  read_capture_from(read, printable(path.filename().string()), recording, sink);
}

void read_capture_from(const ByteSource& in, std::string_view label, Recording& recording,
                       EventSink& sink) {
  check_header(in, label);
  ChunkReader reader(recording, sink);
  const Ending ending = reader.read_all(in);
  if (ending == Ending::trailer) {
    return;
  }
  recording.partial = true;
  if (ending == Ending::damaged) {
    recording.warn("damaged", fmt::format("{} is damaged; it was read up to the damage.", label));
  } else {
    recording.warn("truncated", fmt::format("{} is cut off: its process is still running, ended "
                                            "abruptly, or ran out of room.",
                                            label));
  }
  reader.mark_unsettled_end();
}

}  // namespace whyidle
