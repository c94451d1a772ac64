whyidle_library(analysis
  accountant.cpp analyzer.cpp call_index.cpp device_replay.cpp device_sweep.cpp diff.cpp digest.cpp
  economics.cpp host_timeline.cpp idle_causes.cpp join.cpp merge.cpp piece.cpp piece_cutter.cpp
  repeats.cpp replay.cpp sample_spreader.cpp sequencer.cpp shares.cpp step_finder.cpp step_log.cpp
  step_rules.cpp step_series.cpp timeline.cpp timeline_keeper.cpp utilization.cpp work_profile.cpp
  findings/case.cpp findings/collectives.cpp findings/host.cpp findings/judge.cpp
  findings/late_ranks.cpp findings/loader.cpp findings/other_gaps.cpp findings/stragglers.cpp
  findings/transfers.cpp findings/waste.cpp
  ranks/blame.cpp ranks/channels.cpp ranks/clocks.cpp ranks/collective_log.cpp
  ranks/collective_namer.cpp ranks/groups.cpp ranks/matching.cpp ranks/roster.cpp ranks/split.cpp
  ranks/stragglers.cpp ranks/thinning.cpp)
target_link_libraries(whyidle_analysis PUBLIC whyidle_events)

# These run for every kernel of a live job, and are mostly loops over the fixes. Unrolled, those
# need no temporaries, which GCC would clear with a slow string instruction.
set_source_files_properties(accountant.cpp device_replay.cpp replay.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-O3;--param=max-completely-peel-times=40>")
