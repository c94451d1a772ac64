whyidle_library(analysis
  accountant.cpp analyzer.cpp device_sweep.cpp findings.cpp host_timeline.cpp idle_causes.cpp
  merge.cpp piece.cpp piece_cutter.cpp repeats.cpp sequencer.cpp step_finder.cpp step_log.cpp
  step_rules.cpp timeline.cpp)
target_link_libraries(whyidle_analysis PUBLIC whyidle_events)
