#include "import/whole_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/merge.hpp"
#include "analysis/ranks/drawn.hpp"
#include "events/range_rules.hpp"
#include "import/recordings.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

int rank_of(const RankSummary& summary) {
  return summary.devices.front().rank;
}

std::set<int> choose_ranks(const WholeJob& job, const std::optional<RankList>& wanted) {
  if (!wanted) {
    return choose_drawn_ranks(job.all_ranks, job.report.stragglers);
  }
  std::set<int> chosen = job.all_ranks;
  std::erase_if(chosen, [&](int rank) { return !wanted->contains(rank); });
  if (chosen.empty()) {
    throw Error(ErrorCode::usage,
                fmt::format("none of the chosen ranks was recorded. The recorded ones are {}",
                            format_runs(runs_of(job.all_ranks))));
  }
  return chosen;
}

class JobReader {
 public:
  JobReader(const Options& options, const JobSettings& settings, Progress& progress)
      : options_(options), settings_(settings), progress_(progress) {}

  WholeJob read(const std::vector<fs::path>& files) {
    const bool draws_all = files.size() <= (settings_.ranks ? 1 : kFewRanks);
    for (const fs::path& file : files) {
      std::error_code ignored;
      const bool draws = draws_all || !fs::is_regular_file(file, ignored);  // A pipe is read once.
      tasks_.push_back({file, file,
                        draws ? events_for_each(settings_.timeline_limit, files.size()) : 0,
                        files.size()});
    }
    std::vector<FileOutcome> outcomes = spread(tasks_);
    for (const FileOutcome& outcome : outcomes) {
      starts_.push_back(starts_.back() + outcome.ranks.size());
    }
    job_.ranks = gather(std::move(outcomes));
    progress_.update(fmt::format("merging {} processes", job_.ranks.size()));
    job_.report = merge(job_.ranks, options_);
    for (const RankSummary& summary : job_.ranks) {
      job_.all_ranks.insert(rank_of(summary));
    }
    if (settings_.timeline_limit > 0) {
      job_.drawn_ranks = choose_ranks(job_, settings_.ranks);
      add_timelines();
      split_drawn_gaps(job_.ranks);
    }
    for (RankSummary& summary : job_.ranks) {
      if (!is_drawn(summary)) {
        summary.timeline = {};
      }
    }
    return std::move(job_);
  }

 private:
  std::vector<FileOutcome> spread(const std::vector<FileTask>& tasks) {
    return settings_.spread ? settings_.spread(tasks)
                            : spread_over_cores(tasks, options_, progress_);
  }

  [[nodiscard]] bool is_drawn(const RankSummary& summary) const {
    return job_.drawn_ranks.contains(rank_of(summary));
  }

  std::span<RankSummary> ranks_in(std::size_t file) {
    return std::span(job_.ranks).subspan(starts_[file], starts_[file + 1] - starts_[file]);
  }

  void add_timelines() {
    std::vector<std::size_t> files;
    for (std::size_t file = 0; file < tasks_.size(); ++file) {
      if (tasks_[file].timeline_limit == 0 &&
          std::ranges::any_of(ranks_in(file), [&](const auto& each) { return is_drawn(each); })) {
        files.push_back(file);
      }
    }
    std::vector<FileTask> again;
    for (const std::size_t file : files) {
      again.emplace_back(tasks_[file]).timeline_limit =
          events_for_each(settings_.timeline_limit, files.size());
    }
    std::vector<FileOutcome> outcomes = spread(again);
    for (std::size_t i = 0; i < files.size(); ++i) {
      const std::span<RankSummary> ranks = ranks_in(files[i]);
      // A file that has gone, or has changed that much, is left undrawn.
      for (std::size_t k = 0; k < ranks.size() && outcomes[i].ranks.size() == ranks.size(); ++k) {
        ranks[k].timeline = std::move(outcomes[i].ranks[k].timeline);
      }
    }
  }

  const Options& options_;
  const JobSettings& settings_;
  Progress& progress_;
  std::vector<FileTask> tasks_;
  std::vector<std::size_t> starts_{0};  // Of each task's summaries, among the job's.
  WholeJob job_;
};

}  // namespace

WholeJob analyze_job(const std::vector<fs::path>& paths, const Options& options,
                     const JobSettings& settings, Progress& progress) {
  const RangeRules checked(options);  // A wrong option is not any one file's failure.
  return JobReader(options, settings, progress).read(find_recordings(paths));
}

}  // namespace whyidle
