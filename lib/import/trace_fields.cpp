#include "import/trace_fields.hpp"

#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace whyidle {
namespace {

namespace json = simdjson::ondemand;

static_assert(kJsonPadding >= simdjson::SIMDJSON_PADDING);

/// About 95 years. It leaves room to add a duration and a base time without overflow.
constexpr std::int64_t kLargestMicroseconds = 3'000'000'000'000'000;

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

void read_arguments(json::object arguments, TraceFields& fields) {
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
    } else if (key == "name") {
      fields.given_name = text_of(field.value());
    } else if (key == "Call stack") {
      fields.call_stack = text_of(field.value());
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

std::map<int, std::string> read_device_names(json::document& document) {
  std::map<int, std::string> names;
  for (json::object device : document.get_array()) {
    const std::optional<std::int64_t> id = integer_of(device["id"]);
    names[static_cast<int>(id.value_or(0))] = text_of(device["name"]);
  }
  return names;
}

int read_rank(json::document& document) {
  return static_cast<int>(integer_of(document["rank"]).value_or(0));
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

std::map<int, std::string> TraceParser::device_names(const JsonFrame& frame) {
  return parser_->parse(frame, read_device_names).value_or(std::map<int, std::string>());
}

std::optional<int> TraceParser::rank(const JsonFrame& frame) {
  return parser_->parse(frame, read_rank);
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
