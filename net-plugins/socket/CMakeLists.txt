weft_plugin(nccl-net-socket connection.cc context.cc handshake.cc plugin.cc)
