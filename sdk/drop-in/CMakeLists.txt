# lib/weft/drop-in, which has the shape of an install of NCCL or RCCL. No search path leads there unasked.
set(home lib/weft/drop-in)

# Each library is an ELF filter: the linker finds the functions in it, and the loader takes them from libweft.so.
# So a program records NCCL's library name, and a process has one Weft under all its names.
get_target_property(functions weft NCCL_FUNCTIONS)
list(TRANSFORM functions REPLACE ".+" "void \\0(void) {}\nvoid p\\0(void) {}\n" OUTPUT_VARIABLE definitions)
string(CONCAT definitions ${definitions})
file(CONFIGURE OUTPUT names.cc CONTENT [[
#include <string>
#include <unordered_map>
#pragma GCC visibility push(default)
void ncclCommDump(struct ncclComm*, std::unordered_map<std::string, std::string>&) {}
extern "C" {
@definitions@}
]] @ONLY)
add_library(weft_drop_in_names OBJECT ${CMAKE_CURRENT_BINARY_DIR}/names.cc)
set_target_properties(weft_drop_in_names PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Nothing to lint.

function(weft_drop_in name version)
  set(target weft_drop_in_${name})
  add_library(${target} SHARED $<TARGET_OBJECTS:weft_drop_in_names>)
  target_link_options(${target} PRIVATE LINKER:--filter=$<TARGET_SONAME_FILE_NAME:weft> LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} LINKER_LANGUAGE CXX
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${home}/lib
                        INSTALL_RPATH $ORIGIN/../../.. BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} LIBRARY DESTINATION ${home}/lib)
endfunction()
weft_drop_in(nccl 2)
weft_drop_in(rccl 1)

foreach(header nccl.h rccl/rccl.h)
  configure_file(include/${header} ${PROJECT_BINARY_DIR}/${home}/include/${header} COPYONLY)
endforeach()
install(DIRECTORY include DESTINATION ${home})
