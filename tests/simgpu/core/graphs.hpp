#pragma once

#include <cuda.h>

#include <cstdint>
#include <vector>

#include "core/operation.hpp"

namespace simgpu {

/// A graph or an executable graph. Its nodes run one after another, in the order of capture.
struct Graph {
  std::uint32_t id = 0;
  int device = 0;
  std::vector<Operation> nodes;
};

inline Graph& graph_of(void* handle) {
  return *static_cast<Graph*>(handle);
}

CUresult begin_capture(CUstream handle);
CUresult end_capture(CUstream handle, CUgraph* graph);
/// The graph that the stream is being captured into, or null.
CUgraph captured_graph(CUstream handle);

CUgraphExec instantiate_graph(CUgraph graph);
void launch_graph(CUgraphExec executable, CUstream handle);
void destroy_graph(CUgraph graph);
void destroy_executable(CUgraphExec executable);

}  // namespace simgpu
