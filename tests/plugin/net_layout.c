/* Compiles the net ABI as C and holds it to the layout that existing 64-bit plugins were built with. */
#include <weft/abi/net.h>

#define FIELD(type, field, offset, size) \
  _Static_assert(offsetof(type, field) == (offset) && sizeof(((type*)0)->field) == (size), #field)
#define TOTAL(type, size) _Static_assert(sizeof(type) == (size), #type)
/* A slot returns ncclResult_t, and takes the types that follow its offset. */
#define SLOT(type, slot, offset, ...)                                                               \
  _Static_assert(                                                                                   \
      offsetof(type, slot) == (offset) &&                                                           \
          __builtin_types_compatible_p(__typeof__(((type*)0)->slot), ncclResult_t(*)(__VA_ARGS__)), \
      #slot)

FIELD(ncclNet_v6_t, name, 0, 8);
SLOT(ncclNet_v6_t, init, 8, ncclDebugLogger_t);
SLOT(ncclNet_v6_t, devices, 16, int*);
SLOT(ncclNet_v6_t, getProperties, 24, int, ncclNetProperties_v6_t*);
SLOT(ncclNet_v6_t, listen, 32, int, void*, void**);
SLOT(ncclNet_v6_t, connect, 40, int, void*, void**);
SLOT(ncclNet_v6_t, accept, 48, void*, void**);
SLOT(ncclNet_v6_t, regMr, 56, void*, void*, int, int, void**);
SLOT(ncclNet_v6_t, regMrDmaBuf, 64, void*, void*, size_t, int, uint64_t, int, void**);
SLOT(ncclNet_v6_t, deregMr, 72, void*, void*);
SLOT(ncclNet_v6_t, isend, 80, void*, void*, int, int, void*, void**);
SLOT(ncclNet_v6_t, irecv, 88, void*, int, void**, int*, int*, void**, void**);
SLOT(ncclNet_v6_t, iflush, 96, void*, int, void**, int*, void**, void**);
SLOT(ncclNet_v6_t, test, 104, void*, int*, int*);
SLOT(ncclNet_v6_t, closeSend, 112, void*);
SLOT(ncclNet_v6_t, closeRecv, 120, void*);
SLOT(ncclNet_v6_t, closeListen, 128, void*);
TOTAL(ncclNet_v6_t, 136);

FIELD(ncclNetProperties_v6_t, name, 0, 8);
FIELD(ncclNetProperties_v6_t, pciPath, 8, 8);
FIELD(ncclNetProperties_v6_t, guid, 16, 8);
FIELD(ncclNetProperties_v6_t, ptrSupport, 24, 4);
FIELD(ncclNetProperties_v6_t, speed, 28, 4);
FIELD(ncclNetProperties_v6_t, port, 32, 4);
FIELD(ncclNetProperties_v6_t, latency, 36, 4);
FIELD(ncclNetProperties_v6_t, maxComms, 40, 4);
FIELD(ncclNetProperties_v6_t, maxRecvs, 44, 4);
TOTAL(ncclNetProperties_v6_t, 48);

FIELD(ncclNet_v7_t, name, 0, 8);
SLOT(ncclNet_v7_t, init, 8, ncclDebugLogger_t);
SLOT(ncclNet_v7_t, devices, 16, int*);
SLOT(ncclNet_v7_t, getProperties, 24, int, ncclNetProperties_v7_t*);
SLOT(ncclNet_v7_t, listen, 32, int, void*, void**);
SLOT(ncclNet_v7_t, connect, 40, int, void*, void**, ncclNetDeviceHandle_v7_t**);
SLOT(ncclNet_v7_t, accept, 48, void*, void**, ncclNetDeviceHandle_v7_t**);
SLOT(ncclNet_v7_t, regMr, 56, void*, void*, int, int, void**);
SLOT(ncclNet_v7_t, regMrDmaBuf, 64, void*, void*, size_t, int, uint64_t, int, void**);
SLOT(ncclNet_v7_t, deregMr, 72, void*, void*);
SLOT(ncclNet_v7_t, isend, 80, void*, void*, int, int, void*, void**);
SLOT(ncclNet_v7_t, irecv, 88, void*, int, void**, int*, int*, void**, void**);
SLOT(ncclNet_v7_t, iflush, 96, void*, int, void**, int*, void**, void**);
SLOT(ncclNet_v7_t, test, 104, void*, int*, int*);
SLOT(ncclNet_v7_t, closeSend, 112, void*);
SLOT(ncclNet_v7_t, closeRecv, 120, void*);
SLOT(ncclNet_v7_t, closeListen, 128, void*);
SLOT(ncclNet_v7_t, getDeviceMr, 136, void*, void*, void**);
SLOT(ncclNet_v7_t, irecvConsumed, 144, void*, int, void*);
TOTAL(ncclNet_v7_t, 152);

FIELD(ncclNetProperties_v7_t, name, 0, 8);
FIELD(ncclNetProperties_v7_t, pciPath, 8, 8);
FIELD(ncclNetProperties_v7_t, guid, 16, 8);
FIELD(ncclNetProperties_v7_t, ptrSupport, 24, 4);
FIELD(ncclNetProperties_v7_t, speed, 28, 4);
FIELD(ncclNetProperties_v7_t, port, 32, 4);
FIELD(ncclNetProperties_v7_t, latency, 36, 4);
FIELD(ncclNetProperties_v7_t, maxComms, 40, 4);
FIELD(ncclNetProperties_v7_t, maxRecvs, 44, 4);
FIELD(ncclNetProperties_v7_t, netDeviceType, 48, 4);
FIELD(ncclNetProperties_v7_t, netDeviceVersion, 52, 4);
TOTAL(ncclNetProperties_v7_t, 56);

FIELD(ncclNetDeviceHandle_v7_t, netDeviceType, 0, 4);
FIELD(ncclNetDeviceHandle_v7_t, netDeviceVersion, 4, 4);
FIELD(ncclNetDeviceHandle_v7_t, handle, 8, 8);
FIELD(ncclNetDeviceHandle_v7_t, size, 16, 8);
FIELD(ncclNetDeviceHandle_v7_t, needsProxyProgress, 24, 4);
TOTAL(ncclNetDeviceHandle_v7_t, 32);

FIELD(ncclNet_v8_t, name, 0, 8);
SLOT(ncclNet_v8_t, init, 8, ncclDebugLogger_t);
SLOT(ncclNet_v8_t, devices, 16, int*);
SLOT(ncclNet_v8_t, getProperties, 24, int, ncclNetProperties_v8_t*);
SLOT(ncclNet_v8_t, listen, 32, int, void*, void**);
SLOT(ncclNet_v8_t, connect, 40, int, void*, void**, ncclNetDeviceHandle_v8_t**);
SLOT(ncclNet_v8_t, accept, 48, void*, void**, ncclNetDeviceHandle_v8_t**);
SLOT(ncclNet_v8_t, regMr, 56, void*, void*, size_t, int, void**);
SLOT(ncclNet_v8_t, regMrDmaBuf, 64, void*, void*, size_t, int, uint64_t, int, void**);
SLOT(ncclNet_v8_t, deregMr, 72, void*, void*);
SLOT(ncclNet_v8_t, isend, 80, void*, void*, int, int, void*, void**);
SLOT(ncclNet_v8_t, irecv, 88, void*, int, void**, int*, int*, void**, void**);
SLOT(ncclNet_v8_t, iflush, 96, void*, int, void**, int*, void**, void**);
SLOT(ncclNet_v8_t, test, 104, void*, int*, int*);
SLOT(ncclNet_v8_t, closeSend, 112, void*);
SLOT(ncclNet_v8_t, closeRecv, 120, void*);
SLOT(ncclNet_v8_t, closeListen, 128, void*);
SLOT(ncclNet_v8_t, getDeviceMr, 136, void*, void*, void**);
SLOT(ncclNet_v8_t, irecvConsumed, 144, void*, int, void*);
TOTAL(ncclNet_v8_t, 152);

FIELD(ncclNetProperties_v8_t, name, 0, 8);
FIELD(ncclNetProperties_v8_t, pciPath, 8, 8);
FIELD(ncclNetProperties_v8_t, guid, 16, 8);
FIELD(ncclNetProperties_v8_t, ptrSupport, 24, 4);
FIELD(ncclNetProperties_v8_t, regIsGlobal, 28, 4);
FIELD(ncclNetProperties_v8_t, speed, 32, 4);
FIELD(ncclNetProperties_v8_t, port, 36, 4);
FIELD(ncclNetProperties_v8_t, latency, 40, 4);
FIELD(ncclNetProperties_v8_t, maxComms, 44, 4);
FIELD(ncclNetProperties_v8_t, maxRecvs, 48, 4);
FIELD(ncclNetProperties_v8_t, netDeviceType, 52, 4);
FIELD(ncclNetProperties_v8_t, netDeviceVersion, 56, 4);
TOTAL(ncclNetProperties_v8_t, 64);

FIELD(ncclNetDeviceHandle_v8_t, netDeviceType, 0, 4);
FIELD(ncclNetDeviceHandle_v8_t, netDeviceVersion, 4, 4);
FIELD(ncclNetDeviceHandle_v8_t, handle, 8, 8);
FIELD(ncclNetDeviceHandle_v8_t, size, 16, 8);
FIELD(ncclNetDeviceHandle_v8_t, needsProxyProgress, 24, 4);
TOTAL(ncclNetDeviceHandle_v8_t, 32);

FIELD(ncclNet_v9_t, name, 0, 8);
SLOT(ncclNet_v9_t, init, 8, ncclDebugLogger_t);
SLOT(ncclNet_v9_t, devices, 16, int*);
SLOT(ncclNet_v9_t, getProperties, 24, int, ncclNetProperties_v9_t*);
SLOT(ncclNet_v9_t, listen, 32, int, void*, void**);
SLOT(ncclNet_v9_t, connect, 40, int, void*, void**, ncclNetDeviceHandle_v9_t**);
SLOT(ncclNet_v9_t, accept, 48, void*, void**, ncclNetDeviceHandle_v9_t**);
SLOT(ncclNet_v9_t, regMr, 56, void*, void*, size_t, int, void**);
SLOT(ncclNet_v9_t, regMrDmaBuf, 64, void*, void*, size_t, int, uint64_t, int, void**);
SLOT(ncclNet_v9_t, deregMr, 72, void*, void*);
SLOT(ncclNet_v9_t, isend, 80, void*, void*, size_t, int, void*, void**);
SLOT(ncclNet_v9_t, irecv, 88, void*, int, void**, size_t*, int*, void**, void**);
SLOT(ncclNet_v9_t, iflush, 96, void*, int, void**, int*, void**, void**);
SLOT(ncclNet_v9_t, test, 104, void*, int*, int*);
SLOT(ncclNet_v9_t, closeSend, 112, void*);
SLOT(ncclNet_v9_t, closeRecv, 120, void*);
SLOT(ncclNet_v9_t, closeListen, 128, void*);
SLOT(ncclNet_v9_t, getDeviceMr, 136, void*, void*, void**);
SLOT(ncclNet_v9_t, irecvConsumed, 144, void*, int, void*);
SLOT(ncclNet_v9_t, makeVDevice, 152, int*, ncclNetVDeviceProps_v9_t*);
TOTAL(ncclNet_v9_t, 160);

FIELD(ncclNetProperties_v9_t, name, 0, 8);
FIELD(ncclNetProperties_v9_t, pciPath, 8, 8);
FIELD(ncclNetProperties_v9_t, guid, 16, 8);
FIELD(ncclNetProperties_v9_t, ptrSupport, 24, 4);
FIELD(ncclNetProperties_v9_t, regIsGlobal, 28, 4);
FIELD(ncclNetProperties_v9_t, forceFlush, 32, 4);
FIELD(ncclNetProperties_v9_t, speed, 36, 4);
FIELD(ncclNetProperties_v9_t, port, 40, 4);
FIELD(ncclNetProperties_v9_t, latency, 44, 4);
FIELD(ncclNetProperties_v9_t, maxComms, 48, 4);
FIELD(ncclNetProperties_v9_t, maxRecvs, 52, 4);
FIELD(ncclNetProperties_v9_t, netDeviceType, 56, 4);
FIELD(ncclNetProperties_v9_t, netDeviceVersion, 60, 4);
FIELD(ncclNetProperties_v9_t, vProps, 64, 20);
FIELD(ncclNetProperties_v9_t, maxP2pBytes, 88, 8);
FIELD(ncclNetProperties_v9_t, maxCollBytes, 96, 8);
TOTAL(ncclNetProperties_v9_t, 104);

FIELD(ncclNetVDeviceProps_v9_t, ndevs, 0, 4);
FIELD(ncclNetVDeviceProps_v9_t, devs, 4, 16);
TOTAL(ncclNetVDeviceProps_v9_t, 20);

FIELD(ncclNetDeviceHandle_v9_t, netDeviceType, 0, 4);
FIELD(ncclNetDeviceHandle_v9_t, netDeviceVersion, 4, 4);
FIELD(ncclNetDeviceHandle_v9_t, handle, 8, 8);
FIELD(ncclNetDeviceHandle_v9_t, size, 16, 8);
FIELD(ncclNetDeviceHandle_v9_t, needsProxyProgress, 24, 4);
TOTAL(ncclNetDeviceHandle_v9_t, 32);

FIELD(ncclNet_v10_t, name, 0, 8);
SLOT(ncclNet_v10_t, init, 8, ncclDebugLogger_t, ncclProfilerCallback_t);
SLOT(ncclNet_v10_t, devices, 16, int*);
SLOT(ncclNet_v10_t, getProperties, 24, int, ncclNetProperties_v10_t*);
SLOT(ncclNet_v10_t, listen, 32, int, void*, void**);
SLOT(ncclNet_v10_t, connect, 40, int, ncclNetCommConfig_v10_t*, void*, void**, ncclNetDeviceHandle_v10_t**);
SLOT(ncclNet_v10_t, accept, 48, void*, void**, ncclNetDeviceHandle_v10_t**);
SLOT(ncclNet_v10_t, regMr, 56, void*, void*, size_t, int, void**);
SLOT(ncclNet_v10_t, regMrDmaBuf, 64, void*, void*, size_t, int, uint64_t, int, void**);
SLOT(ncclNet_v10_t, deregMr, 72, void*, void*);
SLOT(ncclNet_v10_t, isend, 80, void*, void*, size_t, int, void*, void*, void**);
SLOT(ncclNet_v10_t, irecv, 88, void*, int, void**, size_t*, int*, void**, void**, void**);
SLOT(ncclNet_v10_t, iflush, 96, void*, int, void**, int*, void**, void**);
SLOT(ncclNet_v10_t, test, 104, void*, int*, int*);
SLOT(ncclNet_v10_t, closeSend, 112, void*);
SLOT(ncclNet_v10_t, closeRecv, 120, void*);
SLOT(ncclNet_v10_t, closeListen, 128, void*);
SLOT(ncclNet_v10_t, getDeviceMr, 136, void*, void*, void**);
SLOT(ncclNet_v10_t, irecvConsumed, 144, void*, int, void*);
SLOT(ncclNet_v10_t, makeVDevice, 152, int*, ncclNetVDeviceProps_v10_t*);
TOTAL(ncclNet_v10_t, 160);

FIELD(ncclNetProperties_v10_t, name, 0, 8);
FIELD(ncclNetProperties_v10_t, pciPath, 8, 8);
FIELD(ncclNetProperties_v10_t, guid, 16, 8);
FIELD(ncclNetProperties_v10_t, ptrSupport, 24, 4);
FIELD(ncclNetProperties_v10_t, regIsGlobal, 28, 4);
FIELD(ncclNetProperties_v10_t, forceFlush, 32, 4);
FIELD(ncclNetProperties_v10_t, speed, 36, 4);
FIELD(ncclNetProperties_v10_t, port, 40, 4);
FIELD(ncclNetProperties_v10_t, latency, 44, 4);
FIELD(ncclNetProperties_v10_t, maxComms, 48, 4);
FIELD(ncclNetProperties_v10_t, maxRecvs, 52, 4);
FIELD(ncclNetProperties_v10_t, netDeviceType, 56, 4);
FIELD(ncclNetProperties_v10_t, netDeviceVersion, 60, 4);
FIELD(ncclNetProperties_v10_t, vProps, 64, 20);
FIELD(ncclNetProperties_v10_t, maxP2pBytes, 88, 8);
FIELD(ncclNetProperties_v10_t, maxCollBytes, 96, 8);
TOTAL(ncclNetProperties_v10_t, 104);

FIELD(ncclNetVDeviceProps_v10_t, ndevs, 0, 4);
FIELD(ncclNetVDeviceProps_v10_t, devs, 4, 16);
TOTAL(ncclNetVDeviceProps_v10_t, 20);

FIELD(ncclNetCommConfig_v10_t, trafficClass, 0, 4);
TOTAL(ncclNetCommConfig_v10_t, 4);

FIELD(ncclNetDeviceHandle_v10_t, netDeviceType, 0, 4);
FIELD(ncclNetDeviceHandle_v10_t, netDeviceVersion, 4, 4);
FIELD(ncclNetDeviceHandle_v10_t, handle, 8, 8);
FIELD(ncclNetDeviceHandle_v10_t, size, 16, 8);
FIELD(ncclNetDeviceHandle_v10_t, needsProxyProgress, 24, 4);
TOTAL(ncclNetDeviceHandle_v10_t, 32);

FIELD(ncclNet_v11_t, name, 0, 8);
SLOT(ncclNet_v11_t, init, 8, void**, uint64_t, ncclNetCommConfig_v11_t*, ncclDebugLogger_t,
     ncclProfilerCallback_t);
SLOT(ncclNet_v11_t, devices, 16, int*);
SLOT(ncclNet_v11_t, getProperties, 24, int, ncclNetProperties_v11_t*);
SLOT(ncclNet_v11_t, listen, 32, void*, int, void*, void**);
SLOT(ncclNet_v11_t, connect, 40, void*, int, void*, void**, ncclNetDeviceHandle_v11_t**);
SLOT(ncclNet_v11_t, accept, 48, void*, void**, ncclNetDeviceHandle_v11_t**);
SLOT(ncclNet_v11_t, regMr, 56, void*, void*, size_t, int, void**);
SLOT(ncclNet_v11_t, regMrDmaBuf, 64, void*, void*, size_t, int, uint64_t, int, void**);
SLOT(ncclNet_v11_t, deregMr, 72, void*, void*);
SLOT(ncclNet_v11_t, isend, 80, void*, void*, size_t, int, void*, void*, void**);
SLOT(ncclNet_v11_t, irecv, 88, void*, int, void**, size_t*, int*, void**, void**, void**);
SLOT(ncclNet_v11_t, iflush, 96, void*, int, void**, int*, void**, void**);
SLOT(ncclNet_v11_t, test, 104, void*, int*, int*);
SLOT(ncclNet_v11_t, closeSend, 112, void*);
SLOT(ncclNet_v11_t, closeRecv, 120, void*);
SLOT(ncclNet_v11_t, closeListen, 128, void*);
SLOT(ncclNet_v11_t, getDeviceMr, 136, void*, void*, void**);
SLOT(ncclNet_v11_t, irecvConsumed, 144, void*, int, void*);
SLOT(ncclNet_v11_t, makeVDevice, 152, int*, ncclNetVDeviceProps_v11_t*);
SLOT(ncclNet_v11_t, finalize, 160, void*);
SLOT(ncclNet_v11_t, setNetAttr, 168, void*, ncclNetAttr_v11_t*);
TOTAL(ncclNet_v11_t, 176);

FIELD(ncclNetProperties_v11_t, name, 0, 8);
FIELD(ncclNetProperties_v11_t, pciPath, 8, 8);
FIELD(ncclNetProperties_v11_t, guid, 16, 8);
FIELD(ncclNetProperties_v11_t, ptrSupport, 24, 4);
FIELD(ncclNetProperties_v11_t, regIsGlobal, 28, 4);
FIELD(ncclNetProperties_v11_t, forceFlush, 32, 4);
FIELD(ncclNetProperties_v11_t, speed, 36, 4);
FIELD(ncclNetProperties_v11_t, port, 40, 4);
FIELD(ncclNetProperties_v11_t, latency, 44, 4);
FIELD(ncclNetProperties_v11_t, maxComms, 48, 4);
FIELD(ncclNetProperties_v11_t, maxRecvs, 52, 4);
FIELD(ncclNetProperties_v11_t, netDeviceType, 56, 4);
FIELD(ncclNetProperties_v11_t, netDeviceVersion, 60, 4);
FIELD(ncclNetProperties_v11_t, vProps, 64, 20);
FIELD(ncclNetProperties_v11_t, maxP2pBytes, 88, 8);
FIELD(ncclNetProperties_v11_t, maxCollBytes, 96, 8);
FIELD(ncclNetProperties_v11_t, maxMultiRequestSize, 104, 4);
TOTAL(ncclNetProperties_v11_t, 112);

FIELD(ncclNetVDeviceProps_v11_t, ndevs, 0, 4);
FIELD(ncclNetVDeviceProps_v11_t, devs, 4, 16);
TOTAL(ncclNetVDeviceProps_v11_t, 20);

FIELD(ncclNetCommConfig_v11_t, trafficClass, 0, 4);
TOTAL(ncclNetCommConfig_v11_t, 4);

FIELD(ncclNetCommAttr_v11_t, maxConcurrentPeers, 0, 4);
FIELD(ncclNetCommAttr_v11_t, minConcurrentPeers, 4, 4);
FIELD(ncclNetCommAttr_v11_t, maxFlowsPerPeer, 8, 4);
FIELD(ncclNetCommAttr_v11_t, minFlowsPerPeer, 12, 4);
TOTAL(ncclNetCommAttr_v11_t, 16);

FIELD(ncclNetAttr_v11_t, sendCommAttr, 0, 16);
FIELD(ncclNetAttr_v11_t, recvCommAttr, 16, 16);
FIELD(ncclNetAttr_v11_t, op, 32, 4);
FIELD(ncclNetAttr_v11_t, algo, 36, 4);
FIELD(ncclNetAttr_v11_t, proto, 40, 4);
TOTAL(ncclNetAttr_v11_t, 44);

FIELD(ncclNetDeviceHandle_v11_t, netDeviceType, 0, 4);
FIELD(ncclNetDeviceHandle_v11_t, netDeviceVersion, 4, 4);
FIELD(ncclNetDeviceHandle_v11_t, handle, 8, 8);
FIELD(ncclNetDeviceHandle_v11_t, size, 16, 8);
FIELD(ncclNetDeviceHandle_v11_t, needsProxyProgress, 24, 4);
TOTAL(ncclNetDeviceHandle_v11_t, 32);

FIELD(ncclNet_v12_t, name, 0, 8);
SLOT(ncclNet_v12_t, init, 8, void**, uint64_t, ncclNetCommConfig_v12_t*, ncclDebugLogger_t,
     ncclProfilerCallback_t);
SLOT(ncclNet_v12_t, devices, 16, int*);
SLOT(ncclNet_v12_t, getProperties, 24, int, ncclNetProperties_v12_t*);
SLOT(ncclNet_v12_t, listen, 32, void*, int, void*, void**);
SLOT(ncclNet_v12_t, connect, 40, void*, int, void*, void**, ncclNetDeviceHandle_v12_t**);
SLOT(ncclNet_v12_t, accept, 48, void*, void**, ncclNetDeviceHandle_v12_t**);
SLOT(ncclNet_v12_t, regMr, 56, void*, void*, size_t, int, void**);
SLOT(ncclNet_v12_t, regMrDmaBuf, 64, void*, void*, size_t, int, uint64_t, int, void**);
SLOT(ncclNet_v12_t, deregMr, 72, void*, void*);
SLOT(ncclNet_v12_t, isend, 80, void*, void*, size_t, int, void*, void*, void**);
SLOT(ncclNet_v12_t, irecv, 88, void*, int, void**, size_t*, int*, void**, void**, void**);
SLOT(ncclNet_v12_t, iflush, 96, void*, int, void**, int*, void**, void**);
SLOT(ncclNet_v12_t, test, 104, void*, int*, int*);
SLOT(ncclNet_v12_t, closeSend, 112, void*);
SLOT(ncclNet_v12_t, closeRecv, 120, void*);
SLOT(ncclNet_v12_t, closeListen, 128, void*);
SLOT(ncclNet_v12_t, getDeviceMr, 136, void*, void*, void**);
SLOT(ncclNet_v12_t, irecvConsumed, 144, void*, int, void*);
SLOT(ncclNet_v12_t, makeVDevice, 152, int*, ncclNetVDeviceProps_v12_t*);
SLOT(ncclNet_v12_t, finalize, 160, void*);
SLOT(ncclNet_v12_t, setNetAttr, 168, void*, ncclNetAttr_v12_t*);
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
