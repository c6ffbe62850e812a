// Turns one class into a net plugin of every ABI version, 6 to 12:
//
//   struct Mine {
//     struct Handle { ... };  // Plain bytes that tell a sender where the listener is.
//     static std::vector<NetDevice> devices();  // Or of a type derived from NetDevice.
//     std::unique_ptr<NetListener> listen(const NetDevice&, Handle&);
//     std::unique_ptr<NetConnection> connect(const NetDevice&, Handle&);  // Null for "not yet".
//   };
//   WEFT_EXPORT_NET(Mine, "mine");
//
// Each communicator gets one object; before v11 the process shares one. Calls on one object, listener or
// connection never overlap. None should block, and any may throw. connect may keep its progress in the
// handle, and may take the traffic class as a third argument.
#pragma once

#include <weft/detail/net_tables.hpp>
#include <weft/sdk/net_connection.hpp>

// Not const: a host may fill the slots that are null.
#define WEFT_DETAIL_NET_TABLE(Class, name, version)                           \
  WEFT_SDK_EXPORT constinit ncclNet_v##version##_t ncclNetPlugin_v##version = \
      ::weft::sdk::detail::NetEntries<Class>::table<ncclNet_v##version##_t>(name)

// Use it once, outside any namespace.
#define WEFT_EXPORT_NET(Class, name)      \
  extern "C" {                            \
  WEFT_DETAIL_NET_TABLE(Class, name, 6);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 7);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 8);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 9);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 10); \
  WEFT_DETAIL_NET_TABLE(Class, name, 11); \
  WEFT_DETAIL_NET_TABLE(Class, name, 12); \
  }                                       \
  static_assert(true)
