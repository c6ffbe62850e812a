# find_package(Weft). Every path is relative to this file, so it serves a build tree and an install that has moved.
#
#   Weft::weft   libweft.so with nccl.h and weft.h
#   Weft::sdk    the header-only plugin SDK, which needs C++20; its ABI headers are also C
#   Weft::cli    the weft command
if(TARGET Weft::weft)
  return()
endif()

get_filename_component(_weft_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_weft_prefix "${_weft_prefix}/../../.." ABSOLUTE)

add_library(Weft::weft SHARED IMPORTED)
set_target_properties(Weft::weft PROPERTIES IMPORTED_LOCATION "${_weft_prefix}/lib/libweft.so"
                                            INTERFACE_INCLUDE_DIRECTORIES "${_weft_prefix}/include")

add_library(Weft::sdk INTERFACE IMPORTED)
set_target_properties(Weft::sdk PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_20
                                           INTERFACE_INCLUDE_DIRECTORIES "${_weft_prefix}/include")

add_executable(Weft::cli IMPORTED)
set_target_properties(Weft::cli PROPERTIES IMPORTED_LOCATION "${_weft_prefix}/bin/weft")

unset(_weft_prefix)

# weft_add_plugin(TARGET SOURCE...): libTARGET.so, which exports its tables and nothing else. A host's symbols
# or another plugin's can then never take the place of its own.
function(weft_add_plugin target)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE Weft::sdk)
  # Not LINKER:, which would split a path at its commas.
  target_link_options(${target} PRIVATE
                      "SHELL:-Xlinker \"--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map\"")
endfunction()
