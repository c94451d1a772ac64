#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>

#include "nccl/communicator.hpp"

// The calls between ncclGroupStart and ncclGroupEnd take effect together, at the end. Any other
// call is a group of its own. All functions return 0 for success.
namespace simgpu {

/// This rank's part in one collective, send or receive.
struct Task {
  const char* kernel;  ///< What follows "ncclDevKernel_" in its name.
  Communicator* communicator;
  Seat* seat;
  CUstream stream;
  const void* input;  ///< Null if this rank has none.
  std::size_t bytes;  ///< Of each contribution.
  std::size_t exchanged_bytes;
  std::function<void(Row)> deliver;
};

void start_group();
int end_group();

int add_to_group(Task task);
/// The group's end waits until all ranks of the communicator have joined it.
int add_to_group(Communicator* joining);

}  // namespace simgpu
