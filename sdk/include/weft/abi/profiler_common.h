/* What the versions of the profiler plugin ABI share. */
#ifndef WEFT_ABI_PROFILER_COMMON_H_
#define WEFT_ABI_PROFILER_COMMON_H_

/* NOLINTBEGIN(modernize-*): this header is also C. */
#include <stdbool.h>
#include <sys/types.h>

#include "common.h"

/* Types of event, and the bits of the mask by which a plugin asks for them. */
enum {
  ncclProfileGroup = 1 << 0,
  ncclProfileColl = 1 << 1,
  ncclProfileP2p = 1 << 2,
  ncclProfileProxyOp = 1 << 3,
  ncclProfileProxyStep = 1 << 4,
  ncclProfileProxyCtrl = 1 << 5,
  ncclProfileKernelCh = 1 << 6, /* From v3. */
  ncclProfileNetPlugin = 1 << 7,
  ncclProfileGroupApi = 1 << 8, /* From v5. */
  ncclProfileCollApi = 1 << 9,
  ncclProfileP2pApi = 1 << 10,
  ncclProfileKernelLaunch = 1 << 11,
  ncclProfileCeColl = 1 << 12, /* From v6. */
  ncclProfileCeSync = 1 << 13,
  ncclProfileCeBatch = 1 << 14,
  ncclProfileKernelPhase = 1 << 15 /* From v7. RCCL's v6 gives this bit another meaning. */
};

typedef enum {
  ncclProfilerProxyOpSendPosted = 0, /* These eight end with v3. */
  ncclProfilerProxyOpSendRemFifoWait = 1,
  ncclProfilerProxyOpSendTransmitted = 2,
  ncclProfilerProxyOpSendDone = 3,
  ncclProfilerProxyOpRecvPosted = 4,
  ncclProfilerProxyOpRecvReceived = 5,
  ncclProfilerProxyOpRecvTransmitted = 6,
  ncclProfilerProxyOpRecvDone = 7,
  ncclProfilerProxyStepSendGPUWait = 8,
  ncclProfilerProxyStepSendWait = 9,
  ncclProfilerProxyStepRecvWait = 10,
  ncclProfilerProxyStepRecvFlushWait = 11,
  ncclProfilerProxyStepRecvGPUWait = 12,
  ncclProfilerProxyCtrlIdle = 13,
  ncclProfilerProxyCtrlActive = 14,
  ncclProfilerProxyCtrlSleep = 15,
  ncclProfilerProxyCtrlWakeup = 16,
  ncclProfilerProxyCtrlAppend = 17,
  ncclProfilerProxyCtrlAppendEnd = 18,
  ncclProfilerProxyOpInProgress_v4 = 19, /* From v4. */
  ncclProfilerProxyStepSendPeerWait_v4 = 20,
  ncclProfilerNetPluginUpdate = 21,
  ncclProfilerKernelChStop = 22,
  ncclProfilerGroupStartApiStop = 23, /* From v5. These two have null arguments. */
  ncclProfilerGroupEndApiStart = 24,
  ncclProfilerCeCollStart = 25, /* From v6. */
  ncclProfilerCeCollComplete = 26,
  ncclProfilerCeSyncStart = 27,
  ncclProfilerCeSyncComplete = 28,
  ncclProfilerCeBatchStart = 29,
  ncclProfilerCeBatchComplete = 30,
  ncclProfilerKernelPhaseStop = 31 /* From v7. */
} ncclProfilerEventState_t;

/* The parts of a descriptor that no version has changed. */
typedef struct {
  pid_t pid; /* If it is another process's, so are the context and the parent. */
  uint8_t channelId;
  int peer;
  int nSteps;
  int chunkSize;
  int isSend;
} weftProfilerProxyOp_t;

typedef struct {
  int step;
} weftProfilerProxyStep_t;

typedef struct {
  int64_t id; /* The net plugin's kind, above a version in the low 16 bits. */
  void* data;
} weftProfilerNetPlugin_t;
/* NOLINTEND(modernize-*) */

#endif
