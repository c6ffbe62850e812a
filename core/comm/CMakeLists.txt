weft_layer(comm COLD SOURCES assembly.cc audit.cc chore.cc communicator.cc config.cc offspring.cc receipts.cc tuning.cc user_operators.cc USES weft_gpu)
