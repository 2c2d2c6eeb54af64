{# GEMM on tensor cores: mma.sync, fed by cp.async. #}
{% include "include/frame.cl" %}
{% from "gemm/blocks.cl" import finish_fragments, place_block %}
{% set constraint = "+f" if scalar == "float" else "+r" %}
#define GROUP_SIZE {{ group_size }}
#define BLOCK_M {{ tile.block_m }}
#define BLOCK_N {{ tile.block_n }}
#define BLOCKS_M ((M + BLOCK_M - 1) / BLOCK_M)
#define BLOCKS_N ((N + BLOCK_N - 1) / BLOCK_N)
#define BAND 8
/* A warp's tile, in fragments of 16 x 16. */
#define DOWN {{ tile.warp_m // 16 }}
#define ACROSS {{ tile.warp_n // 16 }}
/* A step is 64 bytes of K, in four chunks. A stage holds one: BLOCK_M rows of lhs, then BLOCK_N rows of rhs. */
#define STEP {{ step }}
#define STEPS ((K + STEP - 1) / STEP)
#define PART_STEPS {{ part_steps }}
#define STAGES {{ tile.stages }}
#define STAGE_BYTES ((BLOCK_M + BLOCK_N) * 64)
/* A swizzle: chunks change places from row to row, so that eight rows' chunks have no bank conflicts. */
#define CHUNK_AT(row, chunk) ((row) * 64 + ((chunk) ^ ((row) >> 1 & 3)) * 16)
#define PTX __asm__ volatile

{% if scalar == "float" %}
{% include "include/packed_pairs.cl" %}
{% else %}
INLINE uint4 narrowed(uint16 v) { return as_uint4(CONVERT(uchar16, v)); }
{% endif %}

{% for side in sides %}
/* Rows past the edge repeat the last one. Their results are not stored. */
INLINE void fetch_{{ side.name }}(PARAMETERS, uint to, uint item, index batch, index first, int step) {
  const index k = step * STEP + item % 4 * (STEP / 4);
  #pragma unroll
  for (int done = 0; done < {{ side.block }}; done += GROUP_SIZE / 4) {
    const uint row = item / 4 + done, address = to + CHUNK_AT(item / 4, item % 4) + done * 64;
{% if side.block * 4 % group_size %}
    if (row >= {{ side.block }}) break;
{% endif %}
{% if side.name == "rhs" %}
    const uint within = row % {{ 4 * result_lanes }};
    const index wanted = first + (row - within + within % 8 / 2 * {{ result_lanes }} + within / 8 * 2 + within % 2);
{% else %}
    const index wanted = first + row;
{% endif %}
    const index kept = {{ "MIN(wanted, %s)" % number(side.size - 1) if side.size % side.block else "wanted" }};
{% if side.address and side.address.inside %}
    const bool inside = {{ side.address.inside }};
    PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;"
        ::"r"(address), "l"({{ side.address.pointer }} + (inside ? {{ side.address.offset }} : 0)), "r"(inside ? 16 : 0) : "memory");
{% elif side.address %}
    PTX("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(address), "l"({{ side.address.pointer }} + ({{ side.address.offset }})) : "memory");
{% else %}
    const uint4 words = narrowed(load_{{ side.name }}(TENSORS, batch, kept, k));
    PTX("st.shared.v4.u32 [%0], { %1, %2, %3, %4 };"
        ::"r"(address), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
{% endif %}
  }
}

{% endfor %}
INLINE void fetch(PARAMETERS, uint to, uint item, index batch, index first_m, index first_n, int step, int end) {
  if (step < end) {
    fetch_lhs(TENSORS, to, item, batch, first_m, step);
    fetch_rhs(TENSORS, to + BLOCK_M * 64, item, batch, first_n, step);
  }
  PTX("cp.async.commit_group;" ::: "memory");
}

INLINE void await_oldest(void) {
  PTX("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void read_fragments(uint fragments[][4], int count, uint address) {
  #pragma unroll
  for (int i = 0; i < count; i++)
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 { %0, %1, %2, %3 }, [%4];"
        : "=r"(fragments[i][0]), "=r"(fragments[i][1]), "=r"(fragments[i][2]), "=r"(fragments[i][3])
        : "r"(address + i * 16 * 64) : "memory");
}

INLINE void multiply(scalar sums[DOWN][ACROSS * 8], uint left[DOWN][4], uint right[ACROSS][4]) {
  #pragma unroll
  for (int i = 0; i < DOWN; i++)
    #pragma unroll
    for (int j = 0; j < ACROSS * 2; j++)
      PTX("mma.sync.aligned.m16n8k{{ step // 2 }}.row.col.{{ types | join(".") }}.{{ types[0] }} "
          "{ %0, %1, %2, %3 }, { %4, %5, %6, %7 }, { %8, %9 }, { %0, %1, %2, %3 };"
          : {% for at in range(4) %}"{{ constraint }}"(sums[i][j * 4 + {{ at }}]){{ "" if loop.last else ", " }}{% endfor %}

          : "r"(left[i][0]), "r"(left[i][1]), "r"(left[i][2]), "r"(left[i][3]),
            "r"(right[j / 2][j % 2 * 2]), "r"(right[j / 2][j % 2 * 2 + 1]));
}

/* A multistage pipeline: STAGES - 1 steps are in flight while one is multiplied, half a step at a time. */
KERNEL {
  __local uint4 stages[STAGES * STAGE_BYTES / 16] __attribute__((aligned(128)));
  const uint base = (uint)(size_t)stages, item = get_local_id(0), lane = item % 32;
  const uint warp_m = item / 32 / (BLOCK_N / 16 / ACROSS) * DOWN * 16;
  const uint warp_n = item / 32 % (BLOCK_N / 16 / ACROSS) * ACROSS * 16;
  const uint lhs = CHUNK_AT(warp_m + lane % 16, lane / 16);
  const uint rhs = BLOCK_M * 64 + CHUNK_AT(warp_n + lane / 16 * 8 + lane % 8, lane / 8 % 2);
  const uint number = get_group_id(0);
{{ place_block("number", tile.parts) -}}
  const int first = part * PART_STEPS, end = MIN(first + PART_STEPS, STEPS);

  scalar sums[DOWN][ACROSS * 8] = {0};
  uint left[2][DOWN][4], right[2][ACROSS][4];
  #pragma unroll
  for (int s = 0; s < STAGES - 1; s++) fetch(TENSORS, base + s * STAGE_BYTES, item, batch, first_m, first_n, first + s, end);
  await_oldest();
  uint now = base, vacant = base + (STAGES - 1) * STAGE_BYTES;
  read_fragments(left[0], DOWN, now + lhs);
  read_fragments(right[0], ACROSS, now + rhs);

  #pragma unroll 1
  for (int step = first; step < end; step++) {
    read_fragments(left[1], DOWN, now + (lhs ^ 32));
    read_fragments(right[1], ACROSS, now + (rhs ^ 32));
    fetch(TENSORS, vacant, item, batch, first_m, first_n, step + STAGES - 1, end);
    multiply(sums, left[0], right[0]);
    await_oldest();
    vacant = now;
    now = now == base + (STAGES - 1) * STAGE_BYTES ? base : now + STAGE_BYTES;
    read_fragments(left[0], DOWN, now + lhs);
    read_fragments(right[0], ACROSS, now + rhs);
    multiply(sums, left[1], right[1]);
  }

  #pragma unroll
  for (int i = 0; i < DOWN; i++) {
{{ finish_fragments("sums[i]", range(tile.warp_n // (4 * result_lanes)), result_lanes, scalar, "first_m + warp_m + i * 16", "first_n + warp_n") -}}
  }
}
