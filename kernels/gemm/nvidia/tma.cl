{# What the wgmma GEMMs share: blocks and steps. A thread has `count` sums. #}
{% set constraint = "+f" if scalar == "float" else "+r" %}
#define BLOCK_M {{ tile.block_m }}
#define BLOCK_N {{ tile.block_n }}
#define BLOCKS_M ((M + BLOCK_M - 1) / BLOCK_M)
#define BLOCKS_N ((N + BLOCK_N - 1) / BLOCK_N)
#define BLOCKS (BLOCKS_M * BLOCKS_N * BATCHES * {{ tile.parts }})
#define BAND {{ band }}
#define STEP {{ step }}
#define TAPS {{ taps | default(1) }}
#define STEPS ((K / TAPS + STEP - 1) / STEP)
#define PART_STEPS {{ part_steps }}
#define STAGES {{ tile.stages }}
#define COPIED_BYTES ({% for side in sides %}{{ side.box_bytes * side.corners | length }}{{ " * TAPS" * loop.index0 }}{{ "" if loop.last else " + " }}{% endfor %})
#define SUMS {% for at in range(count) %}"{{ constraint }}"(sums[{{ at }}]){{ "" if loop.last else ", \\\n  " if at % 6 == 5 else ", " }}{% endfor %}

#define MBARRIER_PAIRS STAGES
#define DRAFTS STAGE(STAGES)
{% include "include/hopper.cl" %}
