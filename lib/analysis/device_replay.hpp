#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "analysis/fixes.hpp"
#include "analysis/sequencer.hpp"
#include "analysis/sliding_vector.hpp"
#include "analysis/work_profile.hpp"

namespace whyidle {

/// A moment as it was recorded, and as each fix would have it.
struct Moment {
  Nanos real_ns = kDawn;
  PerFix replayed{kDawn};
};

/// The devices' half of the replay: when would each operation have run? It starts once it has been
/// launched, its stream is free and what it waits for is done. Recordings do not say which event a
/// wait is for, so it is taken to be for all that had really finished on the other streams.
class DeviceReplay {
 public:
  struct Outcome {
    PerFix launched;  ///< Later than asked, if the launch queue was full.
    PerFix started;
    PerFix growth;        ///< How much later the device's work now ends.
    bool queued = false;  ///< It really had to wait for its stream.
  };

  /// Takes operations in launch order. `launched` is when the launch call begins under each fix.
  Outcome run(const Item& item, const WorkProfile& profile, const PerFix& launched, bool waits);

  /// The end of the work that had really finished by `time_ns`.
  [[nodiscard]] Moment finished_by(Nanos time_ns) const;
  [[nodiscard]] bool is_idle_at(Nanos time_ns) const { return all_end_ns_ <= time_ns; }

  /// Sets where the clock of a device starts that has not worked yet.
  void set_origin(const PerFix& origin) { origin_ = origin; }

  /// Makes every replay agree with the recording up to `time_ns`.
  void restart_at(Nanos time_ns);

 private:
  struct Device {
    Moment end;
    SlidingVector<Moment> recent_starts;
  };

  static PerFix admit(Device& device, const Item& item, const PerFix& launched);

  std::map<int, Device> devices_;
  std::map<std::pair<int, std::uint32_t>, SlidingVector<Moment>> stream_ends_;
  std::optional<PerFix> origin_;
  Nanos all_end_ns_ = kDawn;
};

}  // namespace whyidle
