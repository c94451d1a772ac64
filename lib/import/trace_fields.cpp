#include "import/trace_fields.hpp"

#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "events/text.hpp"

namespace whyidle {
namespace {

namespace json = simdjson::ondemand;

static_assert(kJsonPadding >= simdjson::SIMDJSON_PADDING);

/// About 95 years. It leaves room to add a duration and a base time without overflow.
constexpr std::int64_t kLargestMicroseconds = 3'000'000'000'000'000;
constexpr std::int64_t kMostElements = std::int64_t{1} << 48U;

std::string_view bare(std::string_view token) {
  const std::size_t first = token.find_first_not_of("\" \n\r\t");
  return first == std::string_view::npos
             ? std::string_view()
             : token.substr(first, token.find_last_not_of("\" \n\r\t") + 1 - first);
}

template <typename Number>
std::optional<Number> parse_all(std::string_view text) {
  Number value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && rest == text.data() + text.size() ? std::optional(value)
                                                                   : std::nullopt;
}

// The functions below throw simdjson_error on what is not JSON.

std::string_view text_of(json::value value) {
  return value.type() == json::json_type::string ? std::string_view(value.get_string()) : "";
}

std::optional<std::int64_t> integer_of(json::value value) {
  return parse_trailing_integer(value.raw_json_token());
}

std::uint64_t size_of(json::value value) {
  return static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(integer_of(value).value_or(0), 0, INT32_MAX));
}

/// Of a grid or a block.
std::uint64_t volume_of(json::value value) {
  if (value.type() != json::json_type::array) {
    return 0;
  }
  std::uint64_t volume = 1;
  for (json::value side : value.get_array()) {
    volume = std::min<std::uint64_t>(volume * size_of(side), UINT32_MAX);
  }
  return volume;
}

/// An annotation has only the shapes and types of its inputs, of which the first is the buffer.
void read_input_argument(json::field& field, CollectiveFields& fields) {
  const json::raw_json_string key = field.key();
  const bool is_shapes = key == "Input Dims";
  if ((is_shapes || key == "Input type") && field.value().type() == json::json_type::array) {
    for (json::value first : field.value().get_array()) {
      if (is_shapes) {
        fields.elements = volume_of(first);
      } else {
        fields.type = text_of(first);
      }
      break;
    }
  }
}

void read_collective_argument(json::field& field, CollectiveFields& fields) {
  const json::raw_json_string key = field.key();
  if (key == "Collective name") {
    fields.name = text_of(field.value());
  } else if (key == "Process Group Name") {
    fields.group = text_of(field.value());
  } else if (key == "Process Group Ranks") {
    fields.ranks = text_of(field.value());
  } else if (key == "dtype") {
    fields.type = text_of(field.value());
  } else if (key == "In msg nelems" || key == "Out msg nelems") {
    const auto elements =
        std::clamp<std::int64_t>(integer_of(field.value()).value_or(0), 0, kMostElements);
    fields.elements = std::max(fields.elements, static_cast<std::uint64_t>(elements));
  } else if (key == "Group size") {
    fields.size = integer_of(field.value());
  } else if (key == "Rank") {
    fields.member = integer_of(field.value());
  } else if (key == "Src Rank" || key == "Dst Rank") {
    fields.global_peer = integer_of(field.value());
  }
}

void read_arguments(json::object arguments, TraceFields& fields) {
  const bool is_annotation = fields.name.starts_with("nccl:");
  // Most events are operators, whose many arguments need no second look.
  const bool may_be_collective =
      fields.category != "cpu_op" || fields.name.empty() || fields.name == "record_param_comms";
  for (json::field field : arguments) {
    const json::raw_json_string key = field.key();
    if (key == "correlation") {
      fields.correlation = integer_of(field.value());
    } else if (key == "device" || key == "inDevice") {
      fields.device = integer_of(field.value());
    } else if (key == "stream") {
      fields.stream = integer_of(field.value());
    } else if (key == "bytes") {
      fields.bytes = integer_of(field.value());
    } else if (key == "grid") {
      fields.geometry.blocks = volume_of(field.value());
    } else if (key == "block") {
      fields.geometry.threads = volume_of(field.value());
    } else if (key == "registers per thread") {
      fields.geometry.registers = size_of(field.value());
    } else if (key == "shared memory") {
      fields.geometry.shared_bytes = size_of(field.value());
    } else if (key == "name") {
      fields.given_name = text_of(field.value());
    } else if (key == "Call stack") {
      fields.call_stack = text_of(field.value());
    } else if (is_annotation) {
      read_input_argument(field, fields.collective);
    } else if (may_be_collective) {
      read_collective_argument(field, fields.collective);
    }
  }
}

TraceFields read_event(json::document& document) {
  TraceFields fields;
  for (json::field field : document.get_object()) {
    const json::raw_json_string key = field.key();
    json::value value = field.value();
    if (key == "ph") {
      fields.phase = text_of(value);
      if (fields.phase != "X" && fields.phase != "M") {
        break;
      }
    } else if (key == "cat") {
      fields.category = text_of(value);
    } else if (key == "name") {
      fields.name = text_of(value);
    } else if (key == "pid") {
      fields.pid = integer_of(value);
    } else if (key == "tid") {
      fields.tid = integer_of(value);
    } else if (key == "ts") {
      fields.start_ns = parse_microseconds(value.raw_json_token());
    } else if (key == "dur") {
      fields.duration_ns = parse_microseconds(value.raw_json_token());
    } else if (key == "args" && value.type() == json::json_type::object) {
      read_arguments(value.get_object(), fields);
    }
  }
  return fields;
}

std::map<int, TraceDevice> read_devices(json::document& document) {
  std::map<int, TraceDevice> devices;
  for (json::object properties : document.get_array()) {
    int id = 0;
    TraceDevice device;
    DeviceLimits& limits = device.limits;
    for (json::field field : properties) {
      const json::raw_json_string key = field.key();
      if (key == "name") {
        device.name = text_of(field.value());
        continue;
      }
      const std::int64_t value = integer_of(field.value()).value_or(0);
      if (key == "id") {
        id = static_cast<int>(value);
      } else if (key == "computeMajor" || key == "major") {
        limits.generation = value;
      } else if (key == "numSms" || key == "multiProcessorCount") {
        limits.sms = value;
      } else if (key == "maxThreadsPerMultiprocessor" || key == "maxThreadsPerMultiProcessor") {
        limits.threads_per_sm = value;
      } else if (key == "regsPerMultiprocessor") {
        limits.registers_per_sm = value;
      } else if (key == "sharedMemPerMultiprocessor") {
        limits.shared_bytes_per_sm = value;
      }
    }
    // ROCm's generations are not NVIDIA's, and its grids count threads in some versions.
    limits = contains_any(device.name, {"AMD", "Radeon"}) ? DeviceLimits() : limits;
    devices[id] = device;
  }
  return devices;
}

TraceJob read_job(json::document& document) {
  TraceJob job;
  for (json::field field : document.get_object()) {
    const json::raw_json_string key = field.key();
    if (key == "rank") {
      job.rank = static_cast<int>(size_of(field.value()));
    } else if (key == "world_size") {
      const auto size = static_cast<int>(size_of(field.value()));
      job.world_size = size > 0 ? std::optional(size) : std::nullopt;
    }
  }
  return job;
}

}  // namespace

struct TraceParser::Parser {
  json::parser json;
  std::string mended;

  template <typename Result>
  std::optional<Result> attempt(std::string_view text, Result (*read)(json::document&)) {
    try {
      json::document document = json.iterate(text, text.size() + kJsonPadding);
      return read(document);
    } catch (const simdjson::simdjson_error&) {
      return std::nullopt;
    }
  }

  template <typename Result>
  std::optional<Result> parse(const JsonFrame& frame, Result (*read)(json::document&)) {
    if (!frame.text.starts_with('{') && !frame.text.starts_with('[')) {
      return std::nullopt;
    }
    if (!frame.has_stray_quotes) {
      if (std::optional<Result> result = attempt(frame.text, read)) {
        return result;
      }
    }
    mended = mend_json(frame.text);
    const std::size_t length = mended.size();
    mended.append(kJsonPadding, ' ');
    return attempt(std::string_view(mended).substr(0, length), read);
  }
};

TraceParser::TraceParser() : parser_(std::make_unique<Parser>()) {}

TraceParser::~TraceParser() = default;

std::optional<TraceFields> TraceParser::event(const JsonFrame& frame) {
  return parser_->parse(frame, read_event);
}

std::map<int, TraceDevice> TraceParser::devices(const JsonFrame& frame) {
  return parser_->parse(frame, read_devices).value_or(std::map<int, TraceDevice>());
}

TraceJob TraceParser::job(const JsonFrame& frame) {
  return parser_->parse(frame, read_job).value_or(TraceJob());
}

std::optional<Nanos> parse_microseconds(std::string_view number) {
  number = bare(number);
  if (number.find_first_of("eE") != std::string_view::npos) {
    const std::optional<double> value = parse_all<double>(number);
    return value && std::abs(*value) < static_cast<double>(kLargestMicroseconds)
               ? std::optional<Nanos>(std::llround(static_cast<long double>(*value) * kMicrosecond))
               : std::nullopt;
  }
  const std::size_t point = std::min(number.find('.'), number.size());
  const std::optional<std::int64_t> whole = parse_all<std::int64_t>(number.substr(0, point));
  if (!whole || *whole > kLargestMicroseconds || *whole < -kLargestMicroseconds) {
    return std::nullopt;
  }
  Nanos fraction_ns = 0;
  Nanos digit_ns = 100;
  for (const char digit : number.substr(std::min(point + 1, number.size()))) {
    if (digit < '0' || digit > '9') {
      return std::nullopt;
    }
    fraction_ns += (digit - '0') * digit_ns;
    digit_ns /= 10;
  }
  return (*whole * kMicrosecond) + (number.starts_with('-') ? -fraction_ns : fraction_ns);
}

std::optional<std::int64_t> parse_trailing_integer(std::string_view text) {
  text = bare(text);
  text.remove_suffix(text.ends_with(".0") ? 2 : 0);
  return parse_all<std::int64_t>(text.substr(text.find_last_not_of("-0123456789") + 1));
}

}  // namespace whyidle
