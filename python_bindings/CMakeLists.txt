# The hooks' source is compiled into libwhyidle.so, for a Python in which whyidle is not installed.
set(hooks "${CMAKE_CURRENT_SOURCE_DIR}/whyidle/_hooks.py")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${hooks}")
file(READ "${hooks}" hooks_source)
file(CONFIGURE OUTPUT hooks_source.inc CONTENT "R\"python(@hooks_source@)python\"\n" @ONLY)

# An object library: the linker would leave out an archive's entry points, which nothing calls.
add_library(whyidle_python_hooks OBJECT hooks_host.cpp)
target_include_directories(whyidle_python_hooks PRIVATE
  "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(whyidle_python_hooks PUBLIC whyidle_recorder ${CMAKE_DL_LIBS})
