#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "cupti_hooks/call_table.hpp"
#include "cupti_hooks/cupti_api.hpp"

namespace whyidle::cupti {

/// The switch for all the activity records that whyidle uses.
class Activities {
 public:
  /// Both must outlive it.
  Activities(const CuptiApi& api, const CallTable& calls) : api_(api), calls_(calls) {}

  /// Buffer callbacks must be registered. Throws Error.
  void enable();
  /// Does nothing for what is not enabled.
  void disable();

 private:
  using Calls = std::map<std::uint32_t, Call>;

  CUptiResult enable_kind(CUpti_ActivityKind kind);
  void enable_calls(CuptiApi::EnableCall enable_one, const Calls& calls,
                    CUpti_ActivityKind whole_kind);

  const CuptiApi& api_;
  const CallTable& calls_;
  std::vector<CUpti_ActivityKind> enabled_kinds_;
  std::vector<std::pair<CuptiApi::EnableCall, const Calls*>> enabled_calls_;
};

}  // namespace whyidle::cupti
