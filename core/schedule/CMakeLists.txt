weft_layer(schedule SOURCES algorithm_filter.cc cost_model.cc USES weft_base)
