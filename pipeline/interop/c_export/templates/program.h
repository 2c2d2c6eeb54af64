/* What model.c executes: memory, kernels and the order of the work. Each table ends with a spare entry. */

struct memory {
  size_t bytes;
  size_t width, height; /* An image's, in pixels of four channels. */
  cl_channel_type channel;
  int over; /* The memory under an image, or -1. */
};

struct argument {
  enum { END, MEMORY, WORD, LOCAL } kind;
  cl_uint value; /* An index into MEMORIES, a scalar's bits, or a number of bytes. */
};

struct source {
  const char **lines;
  cl_uint line_count;
  const char *ptx_target; /* If set, the PTX of a first build is built again for it. */
};

struct launch {
  const char *entry;
  int source;
  cl_uint dimensions;
  size_t global[3], local[3]; /* With no local size, the driver chooses. */
  const struct argument *arguments;
};

struct weight {
  int memory;
  size_t bytes;
  unsigned long checksum;
};

struct command {
  enum { STOP, UPLOAD, LAUNCH, INSPECT, RELEASE } action;
  int index; /* Into WEIGHTS, LAUNCHES, STORED or MEMORIES. */
};

/* The device that the kernels were generated for, and what they need of any other. */
static const struct {
  const char *name;
  int needs_cpu, needs_ptx;
  cl_uint least_generation, most_generation; /* NVIDIA's major compute capability. */
  int least_driver;
  const char *instruction, *instruction_probe;
  cl_ulong local_bytes, peak_bytes;
} TARGET = {
  .name = {{ target.name | string_literal }},
  .needs_cpu = {{ target.is_cpu | int }},
  .needs_ptx = {{ needs.ptx | int }},
  .least_generation = {{ needs.least_generation }},
  .most_generation = {{ needs.most_generation }},
  .least_driver = {{ needs.least_driver }},
{% if needs.dot %}
  .instruction = "{{ needs.dot.name }}",
  .instruction_probe = "#if {{ needs.dot_condition }}\n"
                       "__kernel void present(__global int *x) { *x = 1; }\n"
                       "#else\n"
                       "__kernel void absent(__global int *x) { *x = 0; }\n"
                       "#endif\n",
{% endif %}
  .local_bytes = {{ target.local_bytes }}u,
  .peak_bytes = {{ peak_bytes }}u,
};

#define WEIGHTS_HEADER "{{ weights_header }}"
enum { MEMORY_COUNT = {{ memories | length }}, SOURCE_COUNT = {{ sources | length }}, LAUNCH_COUNT = {{ launches | length }}, INPUT_COUNT = {{ ports.INPUTS | length }} };

{% for table, entries in ports.items() %}
static const {{ name }}_tensor {{ table }}[] = {
{% for port in entries %}
  { {{- port.name | string_literal }}, {{ NAME }}_{{ port.tensor.dtype | upper }}, {{ port.shape | length }}, {{ port.shape | braced }}, {{ port.tensor.nbytes }}u},
{% endfor %}
  {0}};
static const int {{ table }}_MEMORY[] = {{ (entries | map(attribute="memory") | list + [-1]) | braced }};

{% endfor %}
static const struct memory MEMORIES[] = {
{% for memory in memories %}
{% if memory.image %}
  {.bytes = {{ memory.bytes }}u, .width = {{ memory.image.shape[1] }}, .height = {{ memory.image.shape[0] }}, .channel = {{ "CL_FLOAT" if memory.image.dtype == "f32" else "CL_HALF_FLOAT" }}, .over = {{ memory.over }}},
{% else %}
  {.bytes = {{ memory.bytes }}u},
{% endif %}
{% endfor %}
  {0}};

/* In the order of weights.bin. */
static const struct weight WEIGHTS[] = {
{% for weight in weights %}
  { {{- weight.memory }}, {{ weight.bytes }}u, {{ "0x%08x" % weight.checksum }}u},
{% endfor %}
  {0}};

static const struct launch LAUNCHES[] = {
{% for call in launches %}
  { {{- call.launch.entry | string_literal }}, {{ call.source }}, {{ call.launch.global_size | length }}, {{ call.launch.global_size | braced }}, {{ call.launch.local_size | braced }},
   (const struct argument[]){ {%- for kind, value in call.arguments %}{ {{- kind }}, {{ value }}u}, {% endfor %}{END, 0}}},
{% endfor %}
  {0}};

{% for table, entries in commands.items() %}
static const struct command {{ table }}[] = {
{% for row in entries | batch(8) %}
 {% for action, index in row %} { {{- action }}, {{ index }}},{% endfor %}

{% endfor %}
  {STOP, 0}};

{% endfor %}
{% for source, _ in sources %}
static const char *SOURCE_{{ loop.index0 }}[] = {
{% for line in source | pieces %}
  {{ line | string_literal }},
{% endfor %}
};

{% endfor %}
static const struct source SOURCES[] = {
{% for source, ptx_target in sources %}
  {SOURCE_{{ loop.index0 }}, {{ source | pieces | length }}, {{ ptx_target | string_literal if ptx_target else "NULL" }}},
{% endfor %}
  {0}};
