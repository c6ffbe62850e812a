weft_layer(schedule SOURCES cost_model.cc prices.cc seating.cc steering.cc USES weft_base)
