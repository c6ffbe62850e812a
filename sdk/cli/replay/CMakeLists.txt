add_library(weft_recording STATIC EXCLUDE_FROM_ALL divergence.cc file.cc recording.cc rows.cc script.cc untangle.cc
                                                 words.cc workload.cc)
target_include_directories(weft_recording PUBLIC ..)
target_link_libraries(weft_recording PUBLIC weft_base PRIVATE weft_profilers)
weft_compile_as_one(weft_recording)
weft_cold(weft_recording)

add_library(weft_replay STATIC EXCLUDE_FROM_ALL comparison.cc crew.cc exchange.cc player.cc replay.cc)
target_link_libraries(weft_replay PUBLIC weft_recording PRIVATE weft_bench weft_profilers)
weft_compile_as_one(weft_replay)
weft_cold(weft_replay)
