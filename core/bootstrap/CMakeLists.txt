weft_layer(bootstrap
  SOURCES channel.cc job_id.cc loop.cc mesh.cc rendezvous.cc root.cc roster.cc secret.cc socket.cc
  USES weft_base PkgConfig::sodium)
