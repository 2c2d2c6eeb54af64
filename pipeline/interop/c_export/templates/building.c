/* ---- Building the kernels ---- */

static Status compile(Instance *self, cl_program program, Error *error) {
  const cl_int code = clBuildProgram(program, 1, &self->device, "-w", NULL, NULL);
  if (code != CL_BUILD_PROGRAM_FAILURE) return checked(code, "building a kernel", error);
  size_t size = 0;
  clGetProgramBuildInfo(program, self->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  if (log) clGetProgramBuildInfo(program, self->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  fail(error, {{ NAME }}_DRIVER_FAILED, "a kernel does not build: %.1500s", log ? log : "");
  free(log);
  return {{ NAME }}_DRIVER_FAILED;
}

/* The caller releases *program, also after a failure. */
static Status from_text(Instance *self, const char **lines, cl_uint count, cl_program *program, Error *error) {
  cl_int code;
  *program = clCreateProgramWithSource(self->context, count, lines, NULL, &code);
  TRY(checked(code, "loading a kernel", error));
  return compile(self, *program, error);
}

/* A program has a binary for each device of its context. The caller frees *text, also after a failure. */
static Status binary_of(Instance *self, cl_program program, char **text, Error *error) {
  enum { MOST = 64 };
  const char *doing = "reading a kernel's PTX";
  cl_device_id devices[MOST];
  size_t sizes[MOST], bytes = 0, own = 0;
  char *binaries[MOST] = {0};
  TRY(checked(clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, &bytes), doing, error));
  const size_t count = bytes / sizeof *devices;
  while (own + 1 < count && devices[own] != self->device) own++;
  TRY(checked(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL), doing, error));
  if (!(*text = binaries[own] = calloc(sizes[own] + 1, 1))) return no_memory(error);
  return checked(clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL), doing, error);
}

/* Uncovers the lines behind //@, and names another target. Returns NULL if memory runs out. */
static char *retargeted(const char *ptx, const char *target) {
  static const char HIDDEN[] = "//@", DIRECTIVE[] = ".target ";
  char *result = calloc(strlen(ptx) + strlen(target) + 1, 1), *end = result;
  while (result && *ptx) {
    if (!strncmp(ptx, HIDDEN, strlen(HIDDEN))) {
      ptx += strlen(HIDDEN);
    } else if (target && !strncmp(ptx, DIRECTIVE, strlen(DIRECTIVE))) {
      for (ptx += strlen(DIRECTIVE); isalnum((unsigned char)*ptx) || *ptx == '_';) ptx++;
      end += sprintf(end, "%s%s", DIRECTIVE, target);
      target = NULL;
    } else {
      *end++ = *ptx++;
    }
  }
  return result;
}

/* NVIDIA's binary is PTX text, and its OpenCL compiler has no option for an architecture's own target. */
static Status build_again(Instance *self, const char *target, cl_program *program, Error *error) {
  char *first = NULL, *second = NULL;
  Status status = binary_of(self, *program, &first, error);
  if (!status && !(second = retargeted(first, target))) status = no_memory(error);
  if (!status) {
    const size_t size = strlen(second);
    const unsigned char *binary = (const unsigned char *)second;
    cl_int code;
    clReleaseProgram(*program);
    *program = clCreateProgramWithBinary(self->context, 1, &self->device, &size, &binary, NULL, &code);
    status = checked(code, "loading a kernel's PTX", error);
  }
  if (!status) status = compile(self, *program, error);
  free(first);
  free(second);
  return status;
}

static size_t group_items(const struct launch *launch) {
  size_t items = 1;
  for (cl_uint axis = 0; axis < launch->dimensions && launch->local[axis]; axis++) items *= launch->local[axis];
  return items;
}

/* These limits depend on the registers and the local memory that the built kernel uses. */
static Status check_built(Instance *self, const struct launch *launch, cl_kernel kernel, Error *error) {
  const char *doing = "asking for a kernel's limits";
  const cl_device_id device = self->device;
  size_t most;
  cl_ulong used, local;
  TRY(checked(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL), doing, error));
  TRY(checked(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof used, &used, NULL), doing, error));
  TRY(checked(clGetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof local, &local, NULL), doing, error));
  for (const struct argument *argument = launch->arguments; argument->kind != END; argument++)
    if (argument->kind == LOCAL) used += argument->value;
  if (group_items(launch) > most)
    return fail(error, {{ NAME }}_UNFIT_DEVICE, "%s has work-groups of %zu items, and the driver allows that kernel %zu",
        launch->entry, group_items(launch), most);
  /* A driver may count bytes of its own, so a device with as much as the target is never refused. */
  if (used > local && local < TARGET.local_bytes)
    return fail(error, {{ NAME }}_UNFIT_DEVICE, "%s needs %llu bytes of local memory, and the device has %llu",
        launch->entry, (unsigned long long)used, (unsigned long long)local);
  return {{ NAME }}_OK;
}

/* Makes the kernel of each launch that has this source. */
static Status make_kernels(Instance *self, int index, cl_program *program, Error *error) {
  const struct source *source = &SOURCES[index];
  TRY(from_text(self, source->lines, source->line_count, program, error));
  if (source->ptx_target) TRY(build_again(self, source->ptx_target, program, error));
  for (int at = 0; at < LAUNCH_COUNT; at++) {
    if (LAUNCHES[at].source != index) continue;
    cl_int code;
    self->kernels[at] = clCreateKernel(*program, LAUNCHES[at].entry, &code);
    TRY(checked(code, LAUNCHES[at].entry, error));
    /* NVIDIA's driver reports the limits of its own target, which these are beyond. */
    if (!source->ptx_target) TRY(check_built(self, &LAUNCHES[at], self->kernels[at], error));
  }
  return {{ NAME }}_OK;
}

static Status build_kernels(Instance *self, Error *error) {
  for (int index = 0; index < SOURCE_COUNT; index++) {
    cl_program program = NULL;
    const Status status = make_kernels(self, index, &program, error);
    if (program) clReleaseProgram(program);
    TRY(status);
  }
  return {{ NAME }}_OK;
}
