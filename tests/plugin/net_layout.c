/* Compiles the net ABI as C and holds it to the layout that existing 64-bit plugins were built with. */
#include <weft/abi/net_v12.h>

#define FIELD(type, field, offset, size) \
  _Static_assert(offsetof(type, field) == (offset) && sizeof(((type*)0)->field) == (size), #field)
#define TOTAL(type, size) _Static_assert(sizeof(type) == (size), #type)

FIELD(ncclNet_v12_t, name, 0, 8);
FIELD(ncclNet_v12_t, init, 8, 8);
FIELD(ncclNet_v12_t, devices, 16, 8);
FIELD(ncclNet_v12_t, getProperties, 24, 8);
FIELD(ncclNet_v12_t, listen, 32, 8);
FIELD(ncclNet_v12_t, connect, 40, 8);
FIELD(ncclNet_v12_t, accept, 48, 8);
FIELD(ncclNet_v12_t, regMr, 56, 8);
FIELD(ncclNet_v12_t, regMrDmaBuf, 64, 8);
FIELD(ncclNet_v12_t, deregMr, 72, 8);
FIELD(ncclNet_v12_t, isend, 80, 8);
FIELD(ncclNet_v12_t, irecv, 88, 8);
FIELD(ncclNet_v12_t, iflush, 96, 8);
FIELD(ncclNet_v12_t, test, 104, 8);
FIELD(ncclNet_v12_t, closeSend, 112, 8);
FIELD(ncclNet_v12_t, closeRecv, 120, 8);
FIELD(ncclNet_v12_t, closeListen, 128, 8);
FIELD(ncclNet_v12_t, getDeviceMr, 136, 8);
FIELD(ncclNet_v12_t, irecvConsumed, 144, 8);
FIELD(ncclNet_v12_t, makeVDevice, 152, 8);
FIELD(ncclNet_v12_t, finalize, 160, 8);
FIELD(ncclNet_v12_t, setNetAttr, 168, 8);
TOTAL(ncclNet_v12_t, 176);

FIELD(ncclNetProperties_v12_t, name, 0, 8);
FIELD(ncclNetProperties_v12_t, pciPath, 8, 8);
FIELD(ncclNetProperties_v12_t, guid, 16, 8);
FIELD(ncclNetProperties_v12_t, ptrSupport, 24, 4);
FIELD(ncclNetProperties_v12_t, regIsGlobal, 28, 4);
FIELD(ncclNetProperties_v12_t, forceFlush, 32, 4);
FIELD(ncclNetProperties_v12_t, speed, 36, 4);
FIELD(ncclNetProperties_v12_t, port, 40, 4);
FIELD(ncclNetProperties_v12_t, latency, 44, 4);
FIELD(ncclNetProperties_v12_t, maxComms, 48, 4);
FIELD(ncclNetProperties_v12_t, maxRecvs, 52, 4);
FIELD(ncclNetProperties_v12_t, netDeviceType, 56, 4);
FIELD(ncclNetProperties_v12_t, netDeviceVersion, 60, 4);
FIELD(ncclNetProperties_v12_t, vProps, 64, 36);
FIELD(ncclNetProperties_v12_t, maxP2pBytes, 104, 8);
FIELD(ncclNetProperties_v12_t, maxCollBytes, 112, 8);
FIELD(ncclNetProperties_v12_t, maxMultiRequestSize, 120, 4);
FIELD(ncclNetProperties_v12_t, railId, 124, 2);
FIELD(ncclNetProperties_v12_t, planeId, 126, 2);
TOTAL(ncclNetProperties_v12_t, 128);

FIELD(ncclNetVDeviceProps_v12_t, ndevs, 0, 4);
FIELD(ncclNetVDeviceProps_v12_t, devs, 4, 32);
TOTAL(ncclNetVDeviceProps_v12_t, 36);

FIELD(ncclNetCommConfig_v12_t, trafficClass, 0, 4);
TOTAL(ncclNetCommConfig_v12_t, 4);

FIELD(ncclNetCommAttr_v12_t, maxConcurrentPeers, 0, 4);
FIELD(ncclNetCommAttr_v12_t, minConcurrentPeers, 4, 4);
FIELD(ncclNetCommAttr_v12_t, maxFlowsPerPeer, 8, 4);
FIELD(ncclNetCommAttr_v12_t, minFlowsPerPeer, 12, 4);
TOTAL(ncclNetCommAttr_v12_t, 16);

FIELD(ncclNetAttr_v12_t, sendCommAttr, 0, 16);
FIELD(ncclNetAttr_v12_t, recvCommAttr, 16, 16);
FIELD(ncclNetAttr_v12_t, op, 32, 4);
FIELD(ncclNetAttr_v12_t, algo, 36, 4);
FIELD(ncclNetAttr_v12_t, proto, 40, 4);
TOTAL(ncclNetAttr_v12_t, 44);

FIELD(ncclNetDeviceHandle_v12_t, netDeviceType, 0, 4);
FIELD(ncclNetDeviceHandle_v12_t, netDeviceVersion, 4, 4);
FIELD(ncclNetDeviceHandle_v12_t, handle, 8, 8);
FIELD(ncclNetDeviceHandle_v12_t, size, 16, 8);
FIELD(ncclNetDeviceHandle_v12_t, needsProxyProgress, 24, 4);
TOTAL(ncclNetDeviceHandle_v12_t, 32);
