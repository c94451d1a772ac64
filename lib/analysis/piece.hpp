#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/stretch.hpp"
#include "analysis/tally.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// A GapSite whose location is still interned.
struct Site {
  Reason reason = Reason::host_code;
  NameId location = 0;
  Nanos gap_ns = 0;
  std::int64_t count = 0;
  NameId scope = 0;
};

/// Adds `site` to the entry for its reason and location. One with no location is dropped, and
/// so is the smaller half of the entries once there are thousands.
void add_site(std::vector<Site>& sites, const Site& site);
void add_sites(std::vector<Site>& sites, const std::vector<Site>& more);

/// One device's part in a piece: the window from the end of earlier work to the end of its own.
struct Share {
  int device = 0;
  Nanos end_ns = 0;
  Breakdown time;
  std::vector<Site> sites;
  Tally tally;
  bool has_input = false;
  Site silence;  ///< The host code before the first input copy. Not among `sites`.
  bool complete = true;

  void book(const Stretch& stretch) {
    time.wall_ns += stretch.duration_ns();
    if (!stretch.reason) {
      time.compute_ns += stretch.duration_ns();
      return;
    }
    time.reasons_ns[static_cast<std::size_t>(*stretch.reason)] += stretch.duration_ns();
    if (stretch.maybe_loader || stretch.location != 0) {
      book_site(stretch);
    }
  }

  void book_site(const Stretch& gap);
};

/// A piece's shares. Copies have them in common until one is changed: thousands of pieces may be
/// waiting to become steps, and every snapshot copies them all. For one thread only.
class Shares {
 public:
  [[nodiscard]] const Share* begin() const { return list_ ? list_->data() : nullptr; }
  [[nodiscard]] const Share* end() const { return list_ ? begin() + list_->size() : nullptr; }

  /// Adds one if there is none.
  Share& of(int device) {
    const bool is_ready = list_.use_count() == 1 && list_->front().device == device;
    return is_ready ? list_->front() : find_or_add(device);
  }

  /// Squeezes them into about a third of the room. Only an unpacked() copy can then be iterated.
  void pack();
  [[nodiscard]] Shares unpacked() const;

 private:
  Share& find_or_add(int device);

  std::shared_ptr<std::vector<Share>> list_;  // Null or not empty.
  std::shared_ptr<const std::vector<std::uint8_t>> packed_;
};

/// What happened on the host between the last launch of one piece and the first of the next.
struct Cues {
  std::optional<std::uint64_t> optimizer;  ///< The optimizer that finished a step; 0 if unnamed.
  bool fetch = false;
  bool input_copy = false;
};

/// The launches between two places where a step might end. Windows tile the timeline, so a step
/// is the exact sum of its pieces, and steps can be decided after the time has been accounted for
/// and the raw events are gone.
struct Piece {
  Cues cues;
  bool marked = false;            ///< It is all of one explicitly marked step.
  bool untraced = false;          ///< It lies in a pause, and is part of no step.
  std::int64_t steps_missed = 0;  ///< In all the pauses before it.
  std::int64_t operations = 0;
  std::int64_t kernels = 0;
  std::uint64_t opening = 0;    ///< A hash of the names of its first few operations.
  std::uint64_t signature = 0;  ///< A sum of hashes of all their names.
  Shares shares;

  Share& share_of(int device) { return shares.of(device); }

  /// Extends this piece by the one that follows it.
  void absorb(const Piece& next);
};

}  // namespace whyidle
