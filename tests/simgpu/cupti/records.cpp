#include "cupti/records.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstring>

#include "core/context.hpp"
#include "core/hardware.hpp"
#include "core/kernels.hpp"
#include "core/streams.hpp"

namespace simgpu {
namespace {

std::uint32_t process_id() {
  static const auto id = static_cast<std::uint32_t>(getpid());
  return id;
}

std::uint32_t thread_id() {
  return thread_id_type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM
             ? system_thread_id()
             : static_cast<std::uint32_t>(pthread_self());
}

std::uint8_t memory_kind(const Place& place) {
  if (place.kind == MemoryKind::device) {
    return CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  }
  return place.kind == MemoryKind::pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                          : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
}

std::uint8_t copy_kind(const Operation& operation) {
  if (operation.from.kind != MemoryKind::device) {
    return CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  }
  if (operation.to.kind != MemoryKind::device) {
    return CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  }
  return operation.is_peer_copy() ? CUPTI_ACTIVITY_MEMCPY_KIND_PTOP
                                  : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
}

CUpti_ActivitySynchronizationType synchronization_type(WaitKind kind) {
  switch (kind) {
    case WaitKind::event:
      return CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE;
    case WaitKind::stream_for_event:
      return CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT;
    case WaitKind::stream:
      return CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE;
    case WaitKind::context:
      break;
  }
  return CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE;
}

template <class Fields>
Fields operation_record(CUpti_ActivityKind kind, const Operation& operation) {
  Fields record{};
  record.kind = kind;
  record.deviceId = operation.device;
  record.contextId = context_id(operation.device);
  record.streamId = operation.stream;
  record.correlationId = operation.correlation;
  record.graphId = operation.graph;
  if constexpr (requires { record.graphNodeId; }) {
    record.graphNodeId = std::uint64_t{operation.graph} << 32 | operation.graph_node;
  }
  return record;
}

template <class Fields>
Fields any_copy_record(CUpti_ActivityKind kind, const Operation& operation) {
  auto record = operation_record<Fields>(kind, operation);
  record.copyKind = copy_kind(operation);
  record.srcKind = memory_kind(operation.from);
  record.dstKind = memory_kind(operation.to);
  record.bytes = operation.bytes;
  return record;
}

}  // namespace

CUpti_ActivityKernel10 kernel_record(const Operation& operation) {
  auto record =
      operation_record<CUpti_ActivityKernel10>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, operation);
  const auto& [grid, block, shared_bytes] = operation.shape;
  record.name = operation.name;
  record.registersPerThread = kRegistersPerThread;
  record.gridX = static_cast<std::int32_t>(grid[0]);
  record.gridY = static_cast<std::int32_t>(grid[1]);
  record.gridZ = static_cast<std::int32_t>(grid[2]);
  record.blockX = static_cast<std::int32_t>(block[0]);
  record.blockY = static_cast<std::int32_t>(block[1]);
  record.blockZ = static_cast<std::int32_t>(block[2]);
  record.dynamicSharedMemory = static_cast<std::int32_t>(shared_bytes);
  return record;
}

CUpti_ActivityMemcpy6 copy_record(const Operation& operation) {
  auto record = any_copy_record<CUpti_ActivityMemcpy6>(CUPTI_ACTIVITY_KIND_MEMCPY, operation);
  record.copyCount = 1;
  return record;
}

CUpti_ActivityMemcpyPtoP4 peer_copy_record(const Operation& operation) {
  auto record = any_copy_record<CUpti_ActivityMemcpyPtoP4>(CUPTI_ACTIVITY_KIND_MEMCPY2, operation);
  record.srcDeviceId = operation.from.device;
  record.srcContextId = context_id(operation.from.device);
  record.dstDeviceId = operation.to.device;
  record.dstContextId = context_id(operation.to.device);
  return record;
}

CUpti_ActivityMemset4 memset_record(const Operation& operation) {
  auto record = operation_record<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET, operation);
  record.bytes = operation.bytes;
  record.memoryKind = memory_kind(operation.to);
  return record;
}

CUpti_ActivityGraphTrace2 graph_record(const Operation& operation) {
  auto record =
      operation_record<CUpti_ActivityGraphTrace2>(CUPTI_ACTIVITY_KIND_GRAPH_TRACE, operation);
  record.endDeviceId = record.deviceId;
  record.endContextId = record.contextId;
  return record;
}

CUpti_ActivityAPI call_record(const Call& call) {
  return {
      .kind = call.api == Api::runtime ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER,
      .cbid = call.id,
      .processId = process_id(),
      .threadId = thread_id(),
      .correlationId = call.correlation,
      .returnValue = static_cast<std::uint32_t>(call.result)};
}

CUpti_ActivitySynchronization2 wait_record(const Wait& wait) {
  return {.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
          .type = synchronization_type(wait.kind),
          .correlationId = this_thread().correlation,
          .contextId = context_id(this_thread().device()),
          .streamId = wait.stream,
          .cudaEventId = wait.event,
          .returnValue = static_cast<std::uint32_t>(wait.result)};
}

CUpti_ActivityOverhead3 overhead_record(CUpti_ActivityOverheadKind kind) {
  return {.kind = CUPTI_ACTIVITY_KIND_OVERHEAD,
          .overheadKind = kind,
          .objectKind = CUPTI_ACTIVITY_OBJECT_THREAD,
          .objectId = {.pt = {process_id(), thread_id()}},
          .correlationId = this_thread().correlation};
}

CUpti_ActivityDevice5 device_record(int device) {
  const auto get = [device](int name) { return device_attribute(name, device); };
  CUpti_ActivityDevice5 record{};
  record.kind = CUPTI_ACTIVITY_KIND_DEVICE;
  record.id = device;
  record.name = strdup(kDeviceName);
  record.uuid = device_uuid(device);
  record.isCudaVisible = 1;
  record.globalMemorySize = kDeviceBytes;
  record.coreClockRate = kClockKhz;
  record.computeCapabilityMajor = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  record.computeCapabilityMinor = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  record.numMultiprocessors = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  record.numThreadsPerWarp = get(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  record.maxWarpsPerMultiprocessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / record.numThreadsPerWarp;
  record.maxBlocksPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  record.maxThreadsPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  record.maxRegistersPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  record.maxRegistersPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  record.maxSharedMemoryPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  record.maxSharedMemoryPerMultiprocessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  return record;
}

CUpti_ActivityContext3 context_record(int device) {
  return {.kind = CUPTI_ACTIVITY_KIND_CONTEXT,
          .contextId = context_id(device),
          .deviceId = static_cast<std::uint32_t>(device),
          .computeApiKind = CUPTI_ACTIVITY_COMPUTE_API_CUDA,
          .nullStreamId = kDefaultStreamId};
}

std::size_t record_size(CUpti_ActivityKind kind) {
  static constexpr std::pair<CUpti_ActivityKind, std::size_t> kSizes[] = {
      {CUPTI_ACTIVITY_KIND_RUNTIME, sizeof(CUpti_ActivityAPI)},
      {CUPTI_ACTIVITY_KIND_DRIVER, sizeof(CUpti_ActivityAPI)},
      {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, sizeof(CUpti_ActivityKernel10)},
      {CUPTI_ACTIVITY_KIND_MEMCPY, sizeof(CUpti_ActivityMemcpy6)},
      {CUPTI_ACTIVITY_KIND_MEMCPY2, sizeof(CUpti_ActivityMemcpyPtoP4)},
      {CUPTI_ACTIVITY_KIND_MEMSET, sizeof(CUpti_ActivityMemset4)},
      {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, sizeof(CUpti_ActivitySynchronization2)},
      {CUPTI_ACTIVITY_KIND_OVERHEAD, sizeof(CUpti_ActivityOverhead3)},
      {CUPTI_ACTIVITY_KIND_GRAPH_TRACE, sizeof(CUpti_ActivityGraphTrace2)},
      {CUPTI_ACTIVITY_KIND_DEVICE, sizeof(CUpti_ActivityDevice5)},
      {CUPTI_ACTIVITY_KIND_CONTEXT, sizeof(CUpti_ActivityContext3)},
      {CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, sizeof(CUpti_ActivityExternalCorrelation)},
  };
  for (const auto& [known, size] : kSizes) {
    if (known == kind) {
      return size;
    }
  }
  return 0;
}

}  // namespace simgpu
