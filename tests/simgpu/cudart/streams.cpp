// libcudart: streams and events.
#include "core/streams.hpp"

#include <cuda_runtime_api.h>

#include "core/call.hpp"

using namespace simgpu;

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return runtime_call(RUNTIME_ID(cudaDeviceGetStreamPriorityRange_v5050), Needs::context, [&] {
    *least = 0;
    *greatest = -5;
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return runtime_call(RUNTIME_ID(cudaStreamCreate_v3020), DRIVER_ID(cuStreamCreate),
                      [&] { *stream = create_stream(cudaStreamDefault, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return runtime_call(RUNTIME_ID(cudaStreamCreateWithFlags_v5000), DRIVER_ID(cuStreamCreate),
                      [&] { *stream = create_stream(flags, 0); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return runtime_call(RUNTIME_ID(cudaStreamCreateWithPriority_v5050),
                      DRIVER_ID(cuStreamCreateWithPriority),
                      [&] { *stream = create_stream(flags, priority); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaStreamDestroy_v5050), DRIVER_ID(cuStreamDestroy_v2),
                      [&] { return destroy_stream(stream); });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return runtime_call(RUNTIME_ID(cudaStreamGetPriority_v5050), Needs::context,
                      [&] { *priority = stream_of(stream).priority; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaStreamSynchronize_v3020), DRIVER_ID(cuStreamSynchronize),
                      [&] { return synchronize_stream(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaStreamQuery_v3020), DRIVER_ID(cuStreamQuery),
                      [&] { return query_stream(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return runtime_call(RUNTIME_ID(cudaStreamWaitEvent_v3020), DRIVER_ID(cuStreamWaitEvent),
                      [&] { wait_for_event(stream, event); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return runtime_call(RUNTIME_ID(cudaLaunchHostFunc_v10000), DRIVER_ID(cuLaunchHostFunc),
                      [&] { submit_host_function(stream, [=] { function(data); }); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned /*flags*/) {
  return runtime_call(RUNTIME_ID(cudaStreamAddCallback_v5000), DRIVER_ID(cuStreamAddCallback), [&] {
    submit_host_function(stream, [=] { callback(stream, cudaSuccess, data); });
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return runtime_call(RUNTIME_ID(cudaEventCreate_v3020), DRIVER_ID(cuEventCreate),
                      [&] { *event = create_event(cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call(RUNTIME_ID(cudaEventCreateWithFlags_v3020), DRIVER_ID(cuEventCreate),
                      [&] { *event = create_event(flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(RUNTIME_ID(cudaEventDestroy_v3020), DRIVER_ID(cuEventDestroy_v2),
                      [&] { destroy_event(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaEventRecord_v3020), DRIVER_ID(cuEventRecord),
                      [&] { record_event(event, stream); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return runtime_call(RUNTIME_ID(cudaEventRecordWithFlags_v11010),
                      DRIVER_ID(cuEventRecordWithFlags), [&] { record_event(event, stream); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(RUNTIME_ID(cudaEventSynchronize_v3020), DRIVER_ID(cuEventSynchronize),
                      [&] { return synchronize_event(event); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(RUNTIME_ID(cudaEventQuery_v3020), DRIVER_ID(cuEventQuery),
                      [&] { return query_event(event); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
  return runtime_call(RUNTIME_ID(cudaEventElapsedTime_v12080), Needs::context,
                      [&] { return elapsed_ms(milliseconds, first, second); });
}
