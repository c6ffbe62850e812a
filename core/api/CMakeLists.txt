add_library(weft SHARED call_config.cc chores.cc collectives.cc gpu_group.cc group.cc library.cc life_cycle.cc memory.cc
                        one_sided.cc reshaping.cc schedules.cc settings.cc simulation.cc streams.cc undriven.cc)
target_link_libraries(weft PUBLIC weft_sdk PRIVATE weft_comm Boost::headers)
# Never unloaded: its threads, fork handlers and handles may outlive a dlclose.
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                 LINKER:--no-undefined LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(Weft::weft ALIAS weft)
add_dependencies(weft nccl-env-file nccl-net-socket)
install(TARGETS weft LIBRARY DESTINATION lib)
weft_compile_as_one(weft)
weft_cold(weft)

# Every function gets a second name with a leading p. Whoever stands in for the first sees only the user's calls.
target_link_options(weft PRIVATE LINKER:-Bsymbolic-functions)
foreach(header ${PROJECT_SOURCE_DIR}/sdk/include/nccl.h ${CMAKE_CURRENT_SOURCE_DIR}/undriven.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "\n[a-z][A-Za-z_ *]* (nccl|msccl)[A-Za-z0-9]+\\(" declarations "${text}")
  list(FILTER declarations EXCLUDE REGEX ncclCommDump)
  list(TRANSFORM declarations REPLACE ".* ([A-Za-z0-9]+)\\(" "\\1")
  set_property(TARGET weft APPEND PROPERTY NCCL_FUNCTIONS ${declarations})
  list(TRANSFORM declarations REPLACE ".+" "LINKER:--defsym=p\\0=\\0")
  target_link_options(weft PRIVATE ${declarations})
endforeach()
