weft_layer(base COLD
  SOURCES cgroup.cc doorbell.cc error.cc failure.cc log.cc machine.cc memory.cc param.cc param_list.cc pci.cc
          thread.cc topology.cc waiter.cc
  USES weft_sdk spdlog::spdlog Threads::Threads PkgConfig::hwloc PkgConfig::sodium)
set_source_files_properties(log.cc PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")

# A parameter is declared once, as a constant, so the list of them all is taken from the declarations.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS params.h)
file(READ params.h declarations)
string(REGEX MATCHALL "\ninline constexpr [A-Za-z]*Param(<[A-Za-z:]+>)? k[A-Za-z0-9]+" addresses "${declarations}")
list(TRANSFORM addresses REPLACE "^.* " "&params::")
list(JOIN addresses ",\n" addresses)
file(CONFIGURE OUTPUT param_addresses.inc CONTENT "${addresses}\n")
set_source_files_properties(param_list.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
