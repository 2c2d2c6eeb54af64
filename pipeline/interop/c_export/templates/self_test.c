/* Tests the library on this machine. Usage: self_test [FOLDER [DEVICE]], where FOLDER has weights.bin and expected.bin.

   Each tensor that a kernel stores must lie in the range that aclrun's verifier allows for it. It is then replaced by
   its reference value, so that the next kernel reads exactly what that kernel's ranges were worked out for.
   Exit status: 0 passed, 1 a result is wrong, 2 a bad command or file, 3 no device that fits. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { PASSED, WRONG, BAD_FILE, NO_FIT };

/* Offsets are into expected.bin. Where low is above high, the element is too near a pole or an overflow to check. */
static const struct check {
  const char *label;
  size_t value, low, high;
} CHECKS[] = {
{% for check in expected.checks %}
  { {{- check.label | string_literal }}, {{ check.value }}u, {{ check.low }}u, {{ check.high }}u},
{% endfor %}
  {0}};

/* In the order of the library's inputs and outputs. An input that nothing reads has no data. */
static const size_t INPUT_DATA[] = {{ (expected.inputs + [0]) | braced }};
static const size_t OUTPUT_DATA[] = {{ (expected.outputs + [0]) | braced }};

/* Where the outputs in expected.bin were computed and verified. Without a device, they are numpy's. */
static const char *const VERIFIED_ON[] = { {%- if expected.verified_on %}{{ expected.verified_on.name | string_literal }}, {{ expected.verified_on.driver | string_literal }}{% else %}NULL, NULL{% endif %}};

#define EXPECTED_HEADER "{{ expected.header }}"
#define EXPECTED_BYTES {{ expected.size }}u

static unsigned char *expected;
static const struct check *next_check = CHECKS;
static size_t checked_elements, unchecked_elements;
static int failures;

/* A 16-bit float. `least` is its smallest subnormal number. */
static double widened(uint16_t bits, int fraction_bits, double least) {
  const uint32_t top = 0x7fffu >> fraction_bits, exponent = bits >> fraction_bits & top;
  const uint32_t fraction = bits & ((1u << fraction_bits) - 1);
  const uint32_t wide = (exponent == top ? 255 : exponent + 127 - top / 2) << 23 | fraction << (23 - fraction_bits);
  float normal;
  memcpy(&normal, &wide, sizeof normal);
  const double size = exponent ? normal : fraction * least;
  return bits >> 15 ? -size : size;
}

static double element({{ name }}_dtype dtype, const void *data, size_t at) {
  switch (dtype) {
{% for dtype in dtypes %}
{% if dtype.is_narrow_float %}
  case {{ NAME }}_{{ dtype | upper }}: return widened(((const uint16_t *)data)[at], {{ dtype.fraction_bits }}, {{ dtype.smallest_subnormal }});
{% else %}
  case {{ NAME }}_{{ dtype | upper }}: return ((const {{ "float" if dtype.is_float else dtype.traits.numpy_name ~ "_t" }} *)data)[at];
{% endif %}
{% endfor %}
  }
  return 0;
}

static size_t elements(const {{ name }}_tensor *tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
  return count;
}

static void judge(void *user, const {{ name }}_tensor *tensor, void *data) {
  const struct check *check = next_check++;
  const size_t count = elements(tensor);
  size_t wrong = 0;
  (void)user;
  for (size_t at = 0; at < count; at++) {
    const double got = element(tensor->dtype, data, at), value = element(tensor->dtype, expected + check->value, at);
    const double low = element(tensor->dtype, expected + check->low, at);
    const double high = element(tensor->dtype, expected + check->high, at);
    ++*(low > high ? &unchecked_elements : &checked_elements);
    if (low > high || (low <= got && got <= high) || got == value || (got != got && value != value)) continue;
    if (!wrong++)
      printf("WRONG: %s: element %zu is %.9g, and should be %.9g, from %.9g to %.9g\n", check->label, at, got, value, low, high);
  }
  if (wrong) printf("  %zu of its %zu elements are wrong\n", wrong, count);
  failures += wrong > 0;
  memcpy(data, expected + check->value, tensor->bytes);
}

static void *allocate(size_t bytes) {
  void *memory = malloc(bytes);
  if (memory) return memory;
  fputs("self_test: out of memory\n", stderr);
  exit(BAD_FILE);
}

static char *path_of(const char *folder, const char *file) {
  char *path = allocate(strlen(folder) + strlen(file) + 2);
  sprintf(path, "%s/%s", folder, file);
  return path;
}

static int read_expected(const char *folder) {
  char *path = path_of(folder, "expected.bin");
  FILE *file = fopen(path, "rb");
  expected = allocate(EXPECTED_BYTES);
  const int is_whole = file && fread(expected, 1, EXPECTED_BYTES, file) == EXPECTED_BYTES && fgetc(file) == EOF &&
                       !memcmp(expected, EXPECTED_HEADER, strlen(EXPECTED_HEADER));
  if (!is_whole) fprintf(stderr, "self_test: %s is missing, or is that of another export\n", path);
  if (file) fclose(file);
  free(path);
  return is_whole;
}

static {{ name }}_status create_and_run(const {{ name }}_options *options, {{ name }}_instance **instance, {{ name }}_error *error) {
  const {{ name }}_tensor *inputs = {{ name }}_inputs();
  {{ name }}_status status = {{ name }}_create(options, instance, error);
  for (int at = 0; inputs[at].name && !status; at++)
    if (INPUT_DATA[at]) status = {{ name }}_set_input(*instance, inputs[at].name, expected + INPUT_DATA[at], inputs[at].bytes, error);
  return status ? status : {{ name }}_run(*instance, error);
}

/* Whether the device says this of itself, but for spaces around it. */
static int says(cl_device_id device, cl_device_info what, const char *text) {
  char answer[256] = "";
  clGetDeviceInfo(device, what, sizeof answer - 1, answer, NULL);
  const char *start = answer + strspn(answer, " ");
  return text && !strncmp(start, text, strlen(text)) && strspn(start + strlen(text), " ") == strlen(start + strlen(text));
}

static void print_distance(int index, const {{ name }}_tensor *output, const void *data) {
  double distance = 0, largest = 0;
  for (size_t at = 0; at < elements(output); at++) {
    const double value = element(output->dtype, expected + OUTPUT_DATA[index], at);
    const double gap = element(output->dtype, data, at) - value;
    if (value * value > largest * largest) largest = value < 0 ? -value : value;
    if (gap * gap > distance * distance) distance = gap < 0 ? -gap : gap;
  }
  printf("output %d of a whole run lies within %.3g of the stored one, whose values reach %.3g\n", index, distance, largest);
}

/* Rounding errors have no useful bound over a whole run, but its bits depend on the device and the driver alone. */
static {{ name }}_status check_whole_runs({{ name }}_instance *instance, {{ name }}_error *error) {
  const {{ name }}_tensor *outputs = {{ name }}_outputs();
  const cl_device_id device = {{ name }}_device(instance);
  const int is_known = says(device, CL_DEVICE_NAME, VERIFIED_ON[0]) && says(device, CL_DRIVER_VERSION, VERIFIED_ON[1]);
  for (int run = 0; run < 2; run++) {
    {{ name }}_status status = run ? {{ name }}_run(instance, error) : {{ NAME }}_OK;
    for (int at = 0; outputs[at].name && !status; at++) {
      void *data = allocate(outputs[at].bytes), *stored = expected + OUTPUT_DATA[at];
      status = {{ name }}_get_output(instance, outputs[at].name, data, outputs[at].bytes, error);
      if (!status && !run && !is_known) print_distance(at, &outputs[at], data);
      if (!status && (run || is_known) && memcmp(data, stored, outputs[at].bytes)) {
        printf("WRONG: output %d of a whole run differs from %s\n", at, run ? "the run before" : "what this device gave at the export");
        failures++;
      }
      if (!status) memcpy(stored, data, outputs[at].bytes);
      free(data);
    }
    if (status) return status;
  }
  return {{ NAME }}_OK;
}

static int test({{ name }}_options options) {
  {{ name }}_instance *instance;
  {{ name }}_error error;
  char name[256] = "";
  options.inspect = judge;
  {{ name }}_status status = create_and_run(&options, &instance, &error);
  options.device_id = {{ name }}_device(instance);
  {{ name }}_destroy(instance);
  if (!status) {
    options.device = NULL;
    options.inspect = NULL;
    status = create_and_run(&options, &instance, &error);
    if (!status) status = check_whole_runs(instance, &error);
    {{ name }}_destroy(instance);
  }
  if (status) {
    fprintf(stderr, "self_test: %s\n", error.message);
    return status == {{ NAME }}_NO_DEVICE || status == {{ NAME }}_UNFIT_DEVICE ? NO_FIT : status == {{ NAME }}_BAD_WEIGHTS ? BAD_FILE : WRONG;
  }
  if (next_check->label) printf("WRONG: %s was never stored\n", next_check->label);
  const int has_failed = failures || next_check->label;
  clGetDeviceInfo(options.device_id, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
  printf("%s on %s: %zu elements were checked", has_failed ? "FAILED" : "passed", name, checked_elements);
  if (unchecked_elements) printf(", and %zu lie too near a pole or an overflow for that", unchecked_elements);
  puts("");
  return has_failed ? WRONG : PASSED;
}

int main(int count, char **words) {
  if (count > 3 || (count > 1 && words[1][0] == '-')) {
    fputs("usage: self_test [FOLDER [DEVICE]]\n", stderr);
    return BAD_FILE;
  }
  const char *folder = count > 1 ? words[1] : ".";
  char *weights = path_of(folder, "weights.bin");
  const {{ name }}_options options = {.weights_path = weights, .device = count > 2 ? words[2] : NULL};
  const int result = read_expected(folder) ? test(options) : BAD_FILE;
  free(weights);
  free(expected);
  return result;
}
