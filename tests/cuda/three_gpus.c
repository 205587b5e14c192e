/* Stands in for CUDA's driver and runtime on a machine with three GPUs, of which the last is taken. */
enum { busy = 46 };

int contexts[3];
static int* stack[8];
static int depth;

static int current(void) { return depth == 0 ? 0 : (int)(stack[depth - 1] - contexts); }

int cuDeviceGet(int* handle, int device) {
  *handle = device;
  return 0;
}

int cuDevicePrimaryCtxRetain(int** context, int device) {
  if (device == 2) return busy;
  contexts[device] = 1;
  *context = &contexts[device];
  return 0;
}

int cuCtxPushCurrent_v2(int* context) {
  stack[depth++] = context;
  return 0;
}

int cuCtxPopCurrent_v2(int** context) {
  *context = stack[--depth];
  return 0;
}

int cudaGetDevice(int* device) {
  *device = current();
  return 0;
}

/* Like most of the runtime, it makes a context on the current device. */
int cudaThreadExchangeStreamCaptureMode(int* mode) {
  (void)mode;
  contexts[current()] = 1;
  return 0;
}

const char* cudaGetErrorString(int status) { return status == busy ? "busy" : "unknown"; }
