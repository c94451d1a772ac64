#pragma once

#include <array>
#include <string>
#include <string_view>

#include "events/units.hpp"
#include "whyidle/report.hpp"

// How every report spells its labels.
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

/// "data loader".
std::string label_of(Cause cause);

/// "data_loader.fetch".
std::string full_name_of(Reason reason);

}  // namespace whyidle
