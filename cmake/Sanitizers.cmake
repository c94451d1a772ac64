# The settings of a build with WHYIDLE_SANITIZE, which `./dev sanitize` makes. It is built for every
# change, so it is made cheap: little optimization, fmt's own library, and precompiled headers.
add_compile_options(-fsanitize=${WHYIDLE_SANITIZE} -fno-sanitize-recover=all -Og -g1
  -fno-omit-frame-pointer)
add_link_options(-fsanitize=${WHYIDLE_SANITIZE})
set(WHYIDLE_FMT fmt::fmt)

file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(whyidle_precompiled STATIC "${PROJECT_BINARY_DIR}/precompiled.cpp")
target_link_libraries(whyidle_precompiled PRIVATE ${WHYIDLE_FMT})
target_precompile_headers(whyidle_precompiled PRIVATE
  <algorithm> <array> <atomic> <chrono> <deque> <filesystem> <fstream> <functional> <map> <memory>
  <mutex> <numeric> <optional> <set> <span> <string> <thread> <unordered_map> <vector>
  <fmt/format.h>)
