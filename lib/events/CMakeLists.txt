whyidle_library(events classify.cpp collective_note.cpp name_table.cpp range_rules.cpp recording.cpp text.cpp units.cpp)
