weft_layer(schedule SOURCES cost_model.cc steering.cc USES weft_base)
