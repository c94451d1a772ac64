#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "whyidle/report.hpp"

// How every report spells its figures and labels.
namespace whyidle {

/// "177.6 ms", in the unit that suits `scale_ns`.
std::string format_duration(std::int64_t duration_ns, std::int64_t scale_ns);
std::string format_duration(std::int64_t duration_ns);

/// "56%"; "<1%" and ">99%" rather than a rounding that claims nothing or everything.
std::string format_share(std::int64_t part, std::int64_t whole);

/// "1 step", "6 steps".
std::string count_of(std::int64_t count, std::string_view noun);

/// "data loader".
std::string label_of(Cause cause);

/// "data_loader.fetch".
std::string full_name_of(Reason reason);

}  // namespace whyidle
