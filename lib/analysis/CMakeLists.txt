whyidle_library(analysis
  digest.cpp shares.cpp step_series.cpp timeline_keeper.cpp
  accountant.cpp analyzer.cpp device_replay.cpp device_sweep.cpp diff.cpp
  economics.cpp host_timeline.cpp
  idle_causes.cpp merge.cpp piece.cpp piece_cutter.cpp repeats.cpp replay.cpp sequencer.cpp
  step_finder.cpp step_log.cpp step_rules.cpp timeline.cpp utilization.cpp work_profile.cpp
  join.cpp findings/case.cpp findings/host.cpp findings/judge.cpp findings/loader.cpp
  findings/other_gaps.cpp findings/transfers.cpp findings/waste.cpp
  ranks/collective_log.cpp ranks/collective_namer.cpp ranks/blame.cpp ranks/channels.cpp
  ranks/groups.cpp ranks/matching.cpp ranks/roster.cpp ranks/split.cpp ranks/stragglers.cpp
  ranks/clocks.cpp ranks/thinning.cpp
  findings/collectives.cpp findings/late_ranks.cpp findings/stragglers.cpp)
target_link_libraries(whyidle_analysis PUBLIC whyidle_events)
target_sources(whyidle_analysis PRIVATE call_index.cpp)

# These run for every kernel of a live job, and are mostly loops over the fixes. Unrolled, those
# need no temporaries, which GCC would clear with a slow string instruction.
set_source_files_properties(accountant.cpp device_replay.cpp replay.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-O3;--param=max-completely-peel-times=40>")
