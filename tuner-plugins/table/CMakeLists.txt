weft_plugin(nccl-tuner-table cells.cc plugin.cc reader.cc review.cc)
target_link_libraries(nccl-tuner-table PRIVATE Boost::headers)
