# weft_add_plugin(TARGET SOURCE...): libTARGET.so, which exports its tables and nothing else. A host's symbols
# or another plugin's can then never take the place of its own.
function(weft_add_plugin target)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE Weft::sdk)
  # Not LINKER:, which would split a path at its commas.
  target_link_options(${target} PRIVATE
                      "SHELL:-Xlinker \"--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map\"")
endfunction()
