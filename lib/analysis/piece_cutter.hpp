#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "analysis/piece.hpp"
#include "analysis/sequencer.hpp"

namespace whyidle {

/// Cuts the host's launches into pieces: at explicit marks, and outside them wherever a step
/// might end. Pieces are numbered from 0, and stay here until their time is accounted for.
class PieceCutter {
 public:
  /// Applies the ends of marks and optimizer steps up to `time_ns`.
  void pass(Nanos time_ns) {
    if (!optimizers_.empty() || mark_) {
      close_spans(time_ns);
    }
  }
  void take_host_event(const Event& event, bool on_leading_thread);

  /// Counts an operation into the open piece, which may be a new one.
  void take_operation(const Item& item);

  /// Ends the step in hand. The pieces are untraced until resume().
  void pause();
  void resume(std::int64_t steps_missed);

  /// Closes the open piece, and one more that is empty and carries the last cues.
  void finish();

  /// Drops every piece so far.
  void restart();

  [[nodiscard]] std::int64_t open_number() const { return open_number_; }
  [[nodiscard]] std::int64_t oldest_number() const { return oldest_number_; }
  Piece& piece(std::int64_t number) {
    return number == open_number_ ? pieces_.back()
                                  : pieces_[static_cast<std::size_t>(number - oldest_number_)];
  }
  Piece take_oldest();

 private:
  Piece& cut();
  void add_piece();
  void close_spans(Nanos time_ns);
  void begin_mark(const Event& mark);

  std::deque<Piece> pieces_{1};
  std::int64_t oldest_number_ = 0;
  std::int64_t open_number_ = 0;
  std::optional<Event> mark_;      // The explicit mark in progress.
  bool mark_is_instant_ = false;   // Then it lasts until the next.
  std::vector<Event> optimizers_;  // Optimizer steps in progress, outermost first.
  struct {
    std::uint64_t id = 0;
    EventKind kind = EventKind::range;
    bool may_end_step = false;
  } last_operation_;
  bool is_paused_ = false;
  std::int64_t steps_missed_ = 0;
};

}  // namespace whyidle
