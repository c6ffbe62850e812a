weft_layer(comm SOURCES audit.cc communicator.cc config.cc offspring.cc receipts.cc tuning.cc user_operators.cc USES weft_gpu)
