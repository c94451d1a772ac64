# Lists of entry points, and the source files that are generated from them.

# The names in one of CUPTI's lists of callback ids, in the order of their ids.
function(simgpu_callback_names result header)
  file(STRINGS "${WHYIDLE_CUPTI_INCLUDE_DIR}/${header}" names REGEX "_TRACE_CBID_.*= *[0-9]+,")
  list(TRANSFORM names REPLACE "^.*_TRACE_CBID_([A-Za-z0-9_]+).*$" "\\1")
  list(REMOVE_ITEM names SIZE)
  set(${result} ${names} PARENT_SCOPE)
endfunction()

# Every match of PATTERN in the files that follow it, comment lines aside.
function(simgpu_find_names result pattern)
  set(names "")
  foreach(path IN LISTS ARGN)
    file(STRINGS "${path}" lines REGEX "^[^#]")
    string(REGEX MATCHALL "${pattern}" found "${lines}")
    list(APPEND names ${found})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  endforeach()
  list(REMOVE_DUPLICATES names)
  set(${result} ${names} PARENT_SCOPE)
endfunction()

# Writes HEAD, then LINE once for each name that follows, with the name in the place of "%".
function(simgpu_generate file head line)
  set(text "${head}")
  foreach(name IN LISTS ARGN)
    string(REPLACE "%" "${name}" filled "${line}")
    string(APPEND text "${filled}\n")
  endforeach()
  file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/${file}" CONTENT "${text}" @ONLY)
endfunction()

simgpu_callback_names(driver_names cupti_driver_cbid.h)
simgpu_callback_names(runtime_names cupti_runtime_cbid.h)
simgpu_find_names(result_names "CUPTI_(SUCCESS|ERROR_[A-Z0-9_]+) *="
  "${WHYIDLE_CUPTI_INCLUDE_DIR}/cupti_result.h")
list(TRANSFORM result_names REPLACE " *=" "")
# The real library has no string for these two.
list(FILTER result_names EXCLUDE REGEX "OLD_PROFILER_API|OPENACC")
simgpu_generate(driver_names.inc "" "\"%\"," ${driver_names})
simgpu_generate(runtime_names.inc "" "\"%\"," ${runtime_names})
simgpu_generate(result_names.inc "" "{%, \"%\"}," ${result_names})

# LIBRARY_entry_points: what each library must export for programs to load.
set(cuda_entry_points ${driver_names})
list(TRANSFORM runtime_names REPLACE "_v[0-9]+$" "" OUTPUT_VARIABLE cudart_entry_points)
list(REMOVE_DUPLICATES cudart_entry_points)
simgpu_find_names(cupti_entry_points "CUPTIAPI cupti[A-Za-z0-9_]+"
  "${WHYIDLE_CUPTI_INCLUDE_DIR}/cupti_activity.h" "${WHYIDLE_CUPTI_INCLUDE_DIR}/cupti_callbacks.h")
list(TRANSFORM cupti_entry_points REPLACE "CUPTIAPI " "")
foreach(library cublas cublasLt cudnn nccl)
  simgpu_find_names(${library}_entry_points "[A-Za-z0-9_]+"
    "${CMAKE_CURRENT_SOURCE_DIR}/imports/${library}.txt")
endforeach()
