whyidle_library(events classify.cpp name_table.cpp range_rules.cpp recording.cpp text.cpp units.cpp)
