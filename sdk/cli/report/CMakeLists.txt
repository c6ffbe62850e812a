find_package(simdjson CONFIG REQUIRED)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.css)
file(READ page.css style)
file(CONFIGURE OUTPUT page_style.inc CONTENT "R\"css(@style@)css\"\n" @ONLY)

add_library(weft_report STATIC EXCLUDE_FROM_ALL
  bandwidth_chart.cc clocks.cc costs.cc events.cc findings.cc job.cc lateness.cc merged_trace.cc page.cc report.cc
  summary.cc trace.cc words.cc)
target_include_directories(weft_report PUBLIC .. PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(weft_report PRIVATE weft_base weft_recording simdjson::simdjson)
weft_compile_as_one(weft_report)
weft_cold(weft_report)
