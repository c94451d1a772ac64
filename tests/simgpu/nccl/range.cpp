#include "nccl/range.hpp"

#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include <cstring>
#include <map>
#include <mutex>

#include "core/process.hpp"

namespace simgpu {
namespace {

constexpr std::uint64_t kFirstStaticSchema = 1 << 24;
constexpr std::uint32_t kExtendedPayloadType = 0xDFBD0009;
constexpr std::uint64_t kGarbage = 0xA5A5A5A5A5A5A5A5;

nvtxDomainHandle_t domain() {
  static nvtxDomainHandle_t handle = nvtxDomainCreateA("NCCL");
  return handle;
}

nvtxStringHandle_t registered(const char* function) {
  struct Names {
    std::mutex mutex;
    std::map<const char*, nvtxStringHandle_t> handles;
  };
  auto& names = immortal<Names>();
  const std::lock_guard lock(names.mutex);
  const auto [entry, is_new] = names.handles.try_emplace(function);
  if (is_new) {
    entry->second = nvtxDomainRegisterStringA(domain(), function);
  }
  return entry->second;
}

nvtxPayloadData_t data_of(const Payload& payload) {
  return {kFirstStaticSchema + static_cast<std::uint64_t>(payload.schema),
          payload.words.size() * sizeof(std::uint64_t), payload.words.data()};
}

}  // namespace

Payload::Payload(Schema layout, std::initializer_list<std::uint64_t> wide,
                 std::initializer_list<int> narrow)
    : schema(layout), words(wide) {
  if (narrow.size() > 0) {
    words.resize(wide.size() + (narrow.size() + 1) / 2, kGarbage);
    std::memcpy(&words[wide.size()], narrow.begin(), narrow.size() * sizeof(int));
  }
}

NcclRange::NcclRange(const char* function, const Payload& payload) {
  const nvtxPayloadData_t data = data_of(payload);
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = registered(function);
  if (!payload.words.empty()) {
    attributes.payloadType = static_cast<std::int32_t>(kExtendedPayloadType);
    attributes.reserved0 = 1;  // The number of payloads.
    attributes.payload.ullValue = reinterpret_cast<std::uintptr_t>(&data);
  }
  nvtxDomainRangePushEx(domain(), &attributes);
}

NcclRange::~NcclRange() {
  if (closing_.words.empty()) {
    nvtxDomainRangePop(domain());
  } else {
    const nvtxPayloadData_t data = data_of(closing_);
    nvtxRangePopPayload(domain(), &data, 1);
  }
}

}  // namespace simgpu
