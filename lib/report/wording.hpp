#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "whyidle/report.hpp"

// How every report spells its figures and labels.
namespace whyidle {

struct FigureInfo {
  Figure Utilization::* member;
  std::string_view name;
};

inline constexpr auto kFigures = std::to_array<FigureInfo>({
    {&Utilization::kernel_resident, "kernel_resident"},
    {&Utilization::computing, "computing"},
    {&Utilization::sm_fill, "sm_fill"},
    {&Utilization::occupancy, "occupancy"},
    {&Utilization::tensor_core_share, "tensor_core_share"},
    {&Utilization::mfu, "mfu"},
    {&Utilization::sm_activity, "sm_activity"},
    {&Utilization::tensor_activity, "tensor_activity"},
    {&Utilization::memory_bandwidth_activity, "memory_bandwidth_activity"},
    {&Utilization::memory_used_bytes, "memory_used_bytes"},
    {&Utilization::power_watts, "power_watts"},
});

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
