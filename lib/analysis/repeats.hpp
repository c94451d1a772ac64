#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/piece.hpp"

namespace whyidle {

/// Finds a launch sequence that repeats through most of `pieces` and has `least_operations` or
/// more. Returns the index of the piece that starts each repeat but the first, or nothing.
/// A repeat can only start where a piece does, at a sync, an input copy or a graph replay: that
/// keeps a model's layers from passing for steps.
std::vector<std::size_t> find_repeats(std::span<const Piece> pieces, std::int64_t least_operations);

}  // namespace whyidle
