/* A workload exported by aclrun. It needs C99 and OpenCL 1.2.

   Every function that takes an `error` fills it in, unless it is NULL. Use an instance from one thread at a time. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include <stddef.h>

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  MODEL_OK = 0,
  MODEL_BAD_ARGUMENT = 1, /* A null pointer, an unknown name, a wrong size, or a call out of order. */
  MODEL_NO_DEVICE = 2,    /* There is none, or none is the one asked for. */
  MODEL_UNFIT_DEVICE = 3, /* It lacks something that the kernels need. */
  MODEL_BAD_WEIGHTS = 4,  /* They are missing, damaged, or those of another export. */
  MODEL_OUT_OF_MEMORY = 5,
  MODEL_DRIVER_FAILED = 6
} model_status;

typedef struct {
  char message[4096];
} model_error;

typedef enum { MODEL_F32, MODEL_F16, MODEL_S8, MODEL_U8, MODEL_S16, MODEL_S32 } model_dtype;

/* A dense array, with its outermost axis first. */
typedef struct {
  const char *name;
  model_dtype dtype;
  int rank;
  size_t shape[6];
  size_t bytes;
} model_tensor;

/* Zero it, and set what you need. */
typedef struct {
  /* The path of weights.bin, or else its contents. Neither is needed after creation. */
  const char *weights_path;
  const void *weights;
  size_t weights_bytes;
  /* An index, "cpu", "gpu", or part of a device's or a platform's name. Of the devices that match, the first that fits
     is used: the one that the export was made for, then GPUs, then the rest. */
  const char *device;
  /* Instead of `device`, either or both. With only a context, its first device is used. The context is retained. */
  cl_device_id device_id;
  cl_context context;
  /* For debugging. It is called with each tensor that a kernel has stored, and later kernels see what it changes.
     The shape is as it lies in memory, which for an nchw image between two kernels may be nhwc. */
  void (*inspect)(void *user, const model_tensor *tensor, void *data);
  void *user;
} model_options;

typedef struct model_instance model_instance;

/* Each list ends with an entry whose name is NULL. */
const model_tensor *model_inputs(void);
const model_tensor *model_outputs(void);

/* Chooses a device, builds the kernels and loads the weights. After a failure *instance is NULL. */
model_status model_create(const model_options *options, model_instance **instance, model_error *error);

/* Copies an input to the device, where it stays until it is set again. */
model_status model_set_input(model_instance *instance, const char *name, const void *data, size_t bytes,
    model_error *error);

/* Runs every kernel, and waits for the end. */
model_status model_run(model_instance *instance, model_error *error);

/* Copies an output of the last run. */
model_status model_get_output(model_instance *instance, const char *name, void *data, size_t bytes,
    model_error *error);

/* The device in use, or NULL for a NULL instance. */
cl_device_id model_device(model_instance *instance);

/* Frees everything. NULL is allowed. */
void model_destroy(model_instance *instance);

#ifdef __cplusplus
}
#endif
#endif
