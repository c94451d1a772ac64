#pragma once

#include <cstdint>
#include <vector>

#include "analysis/ranks/roster.hpp"

namespace whyidle {

/// One member's records in one channel.
struct Strand {
  std::uint32_t member = 0;
  std::vector<std::uint32_t> records;  ///< Indices into its records, by ordinal.
  std::int64_t shift = 0;              ///< Added to its ordinals, gives those of the first strand.
};

/// A channel as all of its members saw it.
struct SharedChannel {
  CollectiveNote note;
  std::vector<Strand> strands;
  bool is_whole = false;  ///< Every member is here.
};

/// Finds the channels that members share, and lines their counts up where recordings began at
/// different collectives. Records that not all members can have kept are left out.
std::vector<SharedChannel> share_channels(const Roster& roster);

/// The largest stride of any member.
std::uint32_t common_stride(const Roster& roster);

/// The record of a strand that has this ordinal in the first strand's count, or null.
const CollectiveRecord* record_at(const Roster& roster, const Strand& strand, std::int64_t ordinal);

}  // namespace whyidle
