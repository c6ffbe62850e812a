add_library(weft SHARED collectives.cc gpu_group.cc group.cc library.cc life_cycle.cc memory.cc reshaping.cc
                        schedules.cc settings.cc streams.cc)
target_link_libraries(weft PUBLIC weft_sdk PRIVATE weft_comm)
# Never unloaded: its threads, fork handlers and handles may outlive a dlclose.
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                 LINKER:--no-undefined LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(weft nccl-env-file)
install(TARGETS weft LIBRARY DESTINATION lib)
weft_compile_as_one(weft)
