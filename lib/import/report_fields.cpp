#include "import/report_fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace whyidle::stored {
namespace {

/// Far above any money or rate, and far enough below infinity for the sums that a summary takes.
constexpr double kLargestAmount = 1e100;

const Json& number_within(const Json& object, std::string_view key, double least, double most) {
  const auto found = object.find(std::string(key));
  if (found == object.end() || !found->is_number()) {
    throw MalformedReport(fmt::format("\"{}\" is missing or is no number", key));
  }
  if (const auto value = found->get<double>(); value < least || value > most) {
    throw MalformedReport(fmt::format("\"{}\" is out of range: {}", key, value));
  }
  return *found;
}

}  // namespace

bool has(const Json& object, std::string_view key) {
  const auto found = object.find(std::string(key));
  return found != object.end() && !found->is_null();
}

const Json& member(const Json& object, std::string_view key, Json::value_t type) {
  const auto found = object.find(std::string(key));
  if (found == object.end() || found->type() != type) {
    throw MalformedReport(
        fmt::format("\"{}\" is missing or is no {}", key, Json(type).type_name()));
  }
  return *found;
}

std::int64_t number_in(const Json& object, std::string_view key, double least, double most) {
  const Json& number = number_within(object, key, least, most);
  return number.is_number_float() ? std::llround(number.get<double>()) : number.get<std::int64_t>();
}

std::optional<std::int64_t> optional_number_in(const Json& object, std::string_view key) {
  return has(object, key) ? std::optional(number_in(object, key)) : std::nullopt;
}

std::optional<double> amount_in(const Json& object, std::string_view key, double least) {
  if (!has(object, key)) {
    return std::nullopt;
  }
  return number_within(object, key, least, kLargestAmount).get<double>();
}

std::string text_in(const Json& object, std::string_view key) {
  return has(object, key) ? member(object, key, Json::value_t::string).get<std::string>() : "";
}

bool flag_in(const Json& object, std::string_view key, bool fallback) {
  return has(object, key) ? member(object, key, Json::value_t::boolean).get<bool>() : fallback;
}

const Json& object_in(const Json& object, std::string_view key) {
  static const Json kEmpty = Json::object();
  return has(object, key) ? member(object, key, Json::value_t::object) : kEmpty;
}

const Json& objects_in(const Json& object, std::string_view key) {
  static const Json kEmpty = Json::array();
  const Json& array = has(object, key) ? member(object, key, Json::value_t::array) : kEmpty;
  if (!std::ranges::all_of(array, &Json::is_object)) {
    throw MalformedReport(fmt::format("\"{}\" holds something that is no object", key));
  }
  return array;
}

}  // namespace whyidle::stored
