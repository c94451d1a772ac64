#pragma once

#include <cstddef>

#include "nccl/communicator.hpp"

namespace simgpu {

/// `type` is an ncclDataType_t, and `reduction` an ncclRedOp_t.
std::size_t bytes_of(std::size_t count, int type);

/// Combines `count` values, from the `first`, of every contribution. It knows the types that
/// programs branch on; with any other, the output is left as it is.
void reduce(Row row, std::size_t first, std::size_t count, int type, int reduction, void* output);

}  // namespace simgpu
