// libcudart: graphs made by stream capture.
#include "core/graphs.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <utility>

#include "core/call.hpp"

using namespace simgpu;

namespace {

cudaStreamCaptureStatus capture_status(CUgraph graph) {
  return graph != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
}

template <class T, class Value>
void set_if_asked(T* output, Value value) {
  if (output != nullptr) {
    *output = value;
  }
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return runtime_call(RUNTIME_ID(cudaStreamBeginCapture_v10000), DRIVER_ID(cuStreamBeginCapture_v2),
                      [&] { return begin_capture(stream); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call(RUNTIME_ID(cudaStreamEndCapture_v10000), DRIVER_ID(cuStreamEndCapture),
                      [&] { return end_capture(stream, graph); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_call(RUNTIME_ID(cudaStreamIsCapturing_v10000), Needs::context,
                      [&] { *status = capture_status(captured_graph(stream)); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* dependency_count) {
  return runtime_call(RUNTIME_ID(cudaStreamGetCaptureInfo_v12030), Needs::context, [&] {
    CUgraph captured = captured_graph(stream);
    *status = capture_status(captured);
    set_if_asked(id, captured != nullptr ? graph_of(captured).id : 0);
    set_if_asked(graph, captured);
    set_if_asked(dependencies, nullptr);
    set_if_asked(edges, nullptr);
    set_if_asked(dependency_count, 0U);
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  return runtime_call(RUNTIME_ID(cudaThreadExchangeStreamCaptureMode_v10010), Needs::driver,
                      [&] { std::swap(current, *mode); });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return runtime_call(RUNTIME_ID(cudaGraphGetNodes_v10000), Needs::driver, [&] {
    auto& all = graph_of(graph).nodes;
    *count = nodes != nullptr ? std::min(*count, all.size()) : all.size();
    for (size_t index = 0; nodes != nullptr && index < *count; ++index) {
      nodes[index] = reinterpret_cast<cudaGraphNode_t>(&all[index]);
    }
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return runtime_call(RUNTIME_ID(cudaGraphInstantiateWithFlags_v11040),
                      DRIVER_ID(cuGraphInstantiateWithFlags),
                      [&] { *executable = instantiate_graph(graph); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaGraphLaunch_v10000), DRIVER_ID(cuGraphLaunch),
                      [&] { launch_graph(executable, stream); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(RUNTIME_ID(cudaGraphDestroy_v10000), DRIVER_ID(cuGraphDestroy),
                      [&] { destroy_graph(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_call(RUNTIME_ID(cudaGraphExecDestroy_v10000), DRIVER_ID(cuGraphExecDestroy),
                      [&] { destroy_executable(executable); });
}
