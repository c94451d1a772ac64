// A library for CUDA_INJECTION64_PATH and NVTX_INJECTION64_PATH that prints what reaches it.
#define NVTX_NO_IMPL
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

const char* create_domain(const char* name) {
  return strdup(name);
}

const char* register_string(const char* /*domain*/, const char* text) {
  return strdup(text);
}

/// Prints the domain, the name, the schema, the payload's size and the bytes of one of NCCL's
/// ranges.
int push_range(const char* domain, const nvtxEventAttributes_t* range) {
  const auto* data = reinterpret_cast<const std::uint64_t*>(range->payload.ullValue);
  const auto* payload = reinterpret_cast<const std::uint64_t*>(data[2]);
  std::printf("%s %s %" PRIx32 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n", domain,
              reinterpret_cast<const char*>(range->message.registered), range->payloadType, data[0],
              data[1], payload[1]);
  std::fflush(stdout);
  return 0;
}

}  // namespace

extern "C" int InitializeInjection() {
  std::puts("injected");
  std::fflush(stdout);
  if (std::getenv("INJECTED_CALLS_CUDA") != nullptr) {
    int count = 0;
    cuDeviceGetCount(&count);
  }
  return 1;
}

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRegisterStringA] =
      reinterpret_cast<NvtxFunctionPointer>(register_string);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push_range);
  return 1;
}
