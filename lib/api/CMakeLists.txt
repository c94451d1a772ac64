# libwhyidle.so, to which cupti_hooks adds live capture. Its exit handlers and NVTX's tables point
# into it, so it is never unloaded. Its name carries no version, so that the dynamic loader takes
# a copy that is already loaded for any other.
add_library(whyidle SHARED options.cpp result.cpp scope.cpp session.cpp step_courier.cpp)
add_library(whyidle::whyidle ALIAS whyidle)
whyidle_library(no_device no_device.cpp)
if(NOT WHYIDLE_HAS_CUDA)
  target_link_libraries(whyidle PRIVATE whyidle_no_device)
endif()
target_include_directories(whyidle PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(whyidle PUBLIC cxx_std_20)
target_link_libraries(whyidle PRIVATE whyidle_recorder)

set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(whyidle PRIVATE
  "LINKER:--version-script=${exports}" "LINKER:--exclude-libs,ALL" "LINKER:--as-needed"
  "LINKER:-z,nodelete")
set_target_properties(whyidle PROPERTIES LINK_DEPENDS "${exports}")
