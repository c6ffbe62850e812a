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

include("${CMAKE_CURRENT_LIST_DIR}/WeftPlugin.cmake")
