#include "nccl/range.hpp"

#include <nvtx3/nvToolsExt.h>

#include <array>

namespace simgpu {
namespace {

constexpr std::uint64_t kFirstStaticSchema = 1 << 24;
constexpr std::uint32_t kExtendedPayloadType = 0xDFBD0009;

struct Payload {
  std::uint64_t communicator_hash;
  std::size_t bytes;
  int argument;
  std::uint32_t padding = 0xA5A5A5A5;  ///< Garbage, as in the real library.
};

/// nvtxPayloadData_t
struct PayloadData {
  std::uint64_t schema;
  std::size_t size;
  const Payload* payload;
};

nvtxDomainHandle_t domain() {
  static nvtxDomainHandle_t handle = nvtxDomainCreateA("NCCL");
  return handle;
}

nvtxStringHandle_t name_of(NcclRange::Call call) {
  static const std::array names{nvtxDomainRegisterStringA(domain(), "ncclAllGather"),
                                nvtxDomainRegisterStringA(domain(), "ncclAllReduce"),
                                nvtxDomainRegisterStringA(domain(), "ncclBroadcast"),
                                nvtxDomainRegisterStringA(domain(), "ncclReduceScatter")};
  return names.at(static_cast<int>(call) - static_cast<int>(NcclRange::Call::all_gather));
}

}  // namespace

NcclRange::NcclRange(Call call, std::uint64_t communicator_hash, std::size_t bytes, int argument) {
  const Payload payload{communicator_hash, bytes, argument};
  const PayloadData data{kFirstStaticSchema + static_cast<std::uint64_t>(call),
                         call == Call::all_gather ? offsetof(Payload, argument) : sizeof payload,
                         &payload};
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = name_of(call);
  attributes.payloadType = static_cast<std::int32_t>(kExtendedPayloadType);
  attributes.reserved0 = 1;  // The number of payloads.
  attributes.payload.ullValue = reinterpret_cast<std::uintptr_t>(&data);
  nvtxDomainRangePushEx(domain(), &attributes);
}

NcclRange::~NcclRange() {
  nvtxDomainRangePop(domain());
}

}  // namespace simgpu
