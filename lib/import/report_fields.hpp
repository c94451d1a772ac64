// Checked access to the members of a stored report. Each function throws MalformedReport.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace whyidle::stored {

using Json = nlohmann::json;

/// Three years. Sums of a few such times cannot overflow.
inline constexpr double kLargestNumber = 1e17;

/// What is wrong with a report that is sound JSON.
struct MalformedReport : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Whether the member is there, and is not null.
bool has(const Json& object, std::string_view key);

const Json& member(const Json& object, std::string_view key, Json::value_t type);

/// Tools that rewrite JSON can turn 1000000 into 1e6, so any number will do.
std::int64_t number_in(const Json& object, std::string_view key, double least = 0,
                       double most = kLargestNumber);

// For these, a member that is absent or null is empty, or has the fallback.
std::optional<std::int64_t> optional_number_in(const Json& object, std::string_view key);
std::optional<double> amount_in(const Json& object, std::string_view key, double least = 0);
std::string text_in(const Json& object, std::string_view key);
bool flag_in(const Json& object, std::string_view key, bool fallback = false);
const Json& object_in(const Json& object, std::string_view key);
/// An array of objects.
const Json& objects_in(const Json& object, std::string_view key);

/// The value of the enumeration, up to `last`, that has this name.
template <typename Enum>
Enum named(std::string_view name, Enum last, Enum fallback) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) {
      return static_cast<Enum>(i);
    }
  }
  return fallback;
}

}  // namespace whyidle::stored
