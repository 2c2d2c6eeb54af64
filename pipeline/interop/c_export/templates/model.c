/* The library behind model.h. It is the same for every workload, which program.h describes. */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "model.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

typedef {{ name }}_status Status;
typedef {{ name }}_tensor Tensor;
typedef {{ name }}_options Options;
typedef {{ name }}_error Error;
typedef {{ name }}_instance Instance;

struct {{ name }}_instance {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
  cl_kernel kernels[LAUNCH_COUNT + 1];
  cl_mem memories[MEMORY_COUNT + 1];
  char is_set[INPUT_COUNT + 1];
  int has_run;
  void (*inspect)(void *user, const Tensor *tensor, void *data);
  void *user;
};

#define TRY(call) \
  do { \
    const Status outcome = (call); \
    if (outcome) return outcome; \
  } while (0)

static Status fail(Error *error, Status status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  if (error) vsnprintf(error->message, sizeof error->message, format, values);
  va_end(values);
  return status;
}

static Status no_memory(Error *error) { return fail(error, {{ NAME }}_OUT_OF_MEMORY, "the host is out of memory"); }

static Status checked(cl_int code, const char *doing, Error *error) {
  if (code == CL_SUCCESS) return {{ NAME }}_OK;
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY)
    return fail(error, {{ NAME }}_OUT_OF_MEMORY, "%s: out of memory (OpenCL error %d)", doing, (int)code);
  return fail(error, {{ NAME }}_DRIVER_FAILED, "%s: OpenCL error %d", doing, (int)code);
}

{% include "building.c" %}

{% include "devices.c" %}

{% include "commands.c" %}

/* ---- The public functions ---- */

const Tensor *{{ name }}_inputs(void) { return INPUTS; }

const Tensor *{{ name }}_outputs(void) { return OUTPUTS; }

cl_device_id {{ name }}_device(Instance *self) { return self ? self->device : NULL; }

static Status start(Instance *self, const Options *options, Weights *weights, Error *error) {
  TRY(open_weights(weights, options, error));
  TRY(choose_and_build(self, options, error));
  TRY(execute(self, SETUP, weights, error));
  for (const struct command *command = RUN; command->action != STOP; command++)
    if (command->action == LAUNCH) TRY(bind_arguments(self, command->index, error));
  return {{ NAME }}_OK;
}

Status {{ name }}_create(const Options *options, Instance **instance, Error *error) {
  fail(error, {{ NAME }}_OK, "");
  if (instance) *instance = NULL;
  if (!options || !instance) return fail(error, {{ NAME }}_BAD_ARGUMENT, "the options or the instance's address is NULL");
  Instance *self = calloc(1, sizeof *self);
  if (!self) return no_memory(error);
  self->inspect = options->inspect;
  self->user = options->user;
  Weights weights = {0};
  const Status status = start(self, options, &weights, error);
  close_weights(&weights);
  if (status) {{ name }}_destroy(self);
  else *instance = self;
  return status;
}

void {{ name }}_destroy(Instance *self) {
  if (!self) return;
  if (self->queue) clFinish(self->queue);
  /* Backwards, so that an image goes before the memory under it. */
  for (int at = MEMORY_COUNT - 1; at >= 0; at--) release_memory(self, at);
  leave(self);
  free(self);
}

static Status find(Instance *self, const Tensor *list, const char *name, const void *data, size_t bytes, int *index,
    Error *error) {
  const char *role = list == INPUTS ? "input" : "output";
  fail(error, {{ NAME }}_OK, "");
  if (!self || !name || !data) return fail(error, {{ NAME }}_BAD_ARGUMENT, "the instance, the name or the data is NULL");
  for (*index = 0; list[*index].name && strcmp(list[*index].name, name);) ++*index;
  if (!list[*index].name) return fail(error, {{ NAME }}_BAD_ARGUMENT, "no %s is called '%s'", role, name);
  if (list[*index].bytes != bytes)
    return fail(error, {{ NAME }}_BAD_ARGUMENT, "the %s '%s' has %zu bytes, not %zu", role, name, list[*index].bytes, bytes);
  return {{ NAME }}_OK;
}

Status {{ name }}_set_input(Instance *self, const char *name, const void *data, size_t bytes, Error *error) {
  int index = 0;
  TRY(find(self, INPUTS, name, data, bytes, &index, error));
  /* No output depends on it. */
  if (INPUTS_MEMORY[index] < 0) return {{ NAME }}_OK;
  const Status status = write_memory(self, INPUTS_MEMORY[index], 0, data, bytes, error);
  self->is_set[index] = !status;
  return status;
}

Status {{ name }}_run(Instance *self, Error *error) {
  fail(error, {{ NAME }}_OK, "");
  if (!self) return fail(error, {{ NAME }}_BAD_ARGUMENT, "the instance is NULL");
  for (int at = 0; at < INPUT_COUNT; at++)
    if (INPUTS_MEMORY[at] >= 0 && !self->is_set[at])
      return fail(error, {{ NAME }}_BAD_ARGUMENT, "the input '%s' has not been set", INPUTS[at].name);
  const Status status = execute(self, RUN, NULL, error);
  self->has_run = !status;
  return status;
}

Status {{ name }}_get_output(Instance *self, const char *name, void *data, size_t bytes, Error *error) {
  int index = 0;
  TRY(find(self, OUTPUTS, name, data, bytes, &index, error));
  if (!self->has_run) return fail(error, {{ NAME }}_BAD_ARGUMENT, "there is no output before a run has succeeded");
  return read_memory(self, OUTPUTS_MEMORY[index], data, bytes, error);
}
