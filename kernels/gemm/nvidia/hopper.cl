{# GEMM on Hopper's tensor cores: wgmma, fed by TMA through a pipeline of mbarriers. #}
{% include "include/frame.cl" %}
{% from "gemm/blocks.cl" import finish_fragments, place_block %}
{% set count = tile.block_n // 2 %}
{% set ordered = "(BLOCKS - 1 - number)" if backwards else "number" %}
/* A step is 128 bytes of K for each tap. A stage holds one: BLOCK_M rows of lhs and a halo, then each tap's BLOCK_N rows of rhs. */
#define STAGE_BYTES {{ tile.stage_bytes }}
#define RHS(s, tap) (STAGE(s) + ({{ tile.block_m + tile.halo }} + (tap) * BLOCK_N) * 128)
#define TAP_ROWS {{ tile.halo // (taps - 1) if tile.halo else 0 }}
#define CONSUMERS (BLOCK_M * 2)
{% include "gemm/nvidia/tma.cl" %}
{% include "gemm/nvidia/epilogue_prefetch.cl" %}
{% if fixup %}
{% include "gemm/nvidia/fixup.cl" %}
{% endif %}
{% set groups = tile.block_n // (4 * result_lanes) %}
{% set first_held = groups - deferred.columns // (4 * result_lanes) %}
{% macro finish(sums, some, m, n) %}
{{ finish_fragments(sums, some, result_lanes, scalar, m, n, result_type, at_once) -}}
{% endmacro %}
/* A persistent, warp-specialized kernel. The warp after the consumers is the producer, and runs
   ahead into the next block while each consumer warpgroup does the epilogue of its 64 rows. */
KERNEL {
{% if tile.resident > 1 %}
#ifndef IS_STEP
  PTX("//^.minnctapersm {{ tile.resident }}\n");
#endif
{% endif %}
{% include "gemm/nvidia/tma_producer.cl" %}

{% if deferred.columns %}
  /* The last columns of the block before, whose epilogue runs in slices under this block's wgmmas. */
  scalar held[{{ count }}];
  index held_batch = 0, held_m = -1, held_n = 0;
{% endif %}
  for (uint number = get_group_id(0); number < BLOCKS; number += get_num_groups(0)) {
{{ place_block(ordered, tile.parts) | indent(2, first=true) -}}
    const int steps = MIN(PART_STEPS, STEPS - part * PART_STEPS);
    const index warp_m = first_m + warp * 16;
{% if tiles or columns %}
    prefetch_epilogue(TENSORS, base, batch, warp_m + lane / 2, first_n, warp, lane);
{% endif %}
{% if fixup %}
    const uint piece = number % (BLOCKS_M * BLOCKS_N * BATCHES) * (CONSUMERS / 32) + warp;
    PTX("prefetch.global.L2 [%0];" ::"l"(ARRIVALS + piece));
{% endif %}
    scalar sums[{{ count }}] = {0};
    uint previous = 0;
    #pragma unroll 1
    for (int step = 0; step < steps; step++) {
      const uint lhs = STAGE(stage) + warp / 4 * 8192, rhs = RHS(stage, 0);
      await(FULL(stage), parity);
      PTX("//@wgmma.fence.sync.aligned;" ::: "memory");
{% set flipped = [sides[0].map.is_transposed | int, sides[1].map.is_transposed | int] %}
      #pragma unroll
      for (int at = 0; at < 4 * TAPS; at++)
        PTX("//@wgmma.mma_async.sync.aligned.m64n{{ tile.block_n }}k{{ step // 4 }}.{{ types[0] }}.{{ types[1] }}.{{ types[2] }} "
            "{{ "{" }}{% for at in range(count) %}%{{ at }}{{ "" if loop.last else "," }}{% endfor %}{{ "}" }}, "
            "%{{ count }}, %{{ count + 1 }}, 1{{ ", 1, 1, %d, %d" % (flipped[0], flipped[1]) if scalar == "float" else "" }};"
            : SUMS
            : "l"(matrix_at(lhs, at / 4 * TAP_ROWS * 128 + at % 4 * {{ 2048 if flipped[0] else 32 }}, {{ flipped[0] * 8192 }})),
              "l"(matrix_at(rhs, at / 4 * BLOCK_N * 128 + at % 4 * {{ 2048 if flipped[1] else 32 }}, {{ flipped[1] * 8192 }})));
      PTX("//@wgmma.commit_group.sync.aligned;" ::: "memory");
      PTX("//@wgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (step > 0) release(EMPTY(previous), lane);
      previous = stage;
      if (++stage == STAGES) stage = 0, parity ^= 1;
{% if deferred.columns %}
      /* The warpgroups take turns, so that one always feeds the tensor cores. */
      const int turn = held_m < 0 ? -1 : step - (int)warp / 4 * {{ deferred.skew }};
{% for some in range(first_held, groups) | list | slice(deferred.slices) %}
      {{ "if" if loop.first else "else if" }} (turn == {{ loop.index0 * deferred.spacing }}) {
        const index batch = held_batch;
        /* Or every slice's addresses and arithmetic would be hoisted out of the loop, and kept in registers. */
        PTX("" : "+{{ "r" if index_type == "int" else "l" }}"(held_m), "+{{ "r" if index_type == "int" else "l" }}"(held_n));
        #pragma unroll
        for (int at = {{ some[0] * 2 * result_lanes }}; at < {{ (some[-1] + 1) * 2 * result_lanes }}; at++) PTX("" : "+{{ "f" if scalar == "float" else "r" }}"(held[at]));
{{ finish("held", some, "held_m", "held_n") | indent(4, first=true) -}}
      }
{% endfor %}
{% endif %}
    }
    PTX("//@wgmma.wait_group.sync.aligned 0;" : SUMS :: "memory");
    release(EMPTY(previous), lane);
{% if columns %}
    PTX("cp.async.wait_all;");
{% endif %}
{% if fixup %}
    if (warp_m >= M || !sum_parts(TENSORS, sums, piece, part, warp_m + lane / 4 < M, lane)) continue;
{% endif %}
{{ finish("sums", range(first_held), "warp_m", "first_n") -}}
{% if deferred.columns %}
    if (number + get_num_groups(0) >= BLOCKS) {
{{ finish("sums", range(first_held, groups), "warp_m", "first_n") | indent(2, first=true) -}}
      return;
    }
    /* The assembler cannot tell that this changes nothing. It would move a plain copy among the wgmmas, and serialize them. */
    #pragma unroll
    for (int at = {{ count - deferred.columns // 2 }}; at < {{ count }}; at++) held[at] = as_{{ scalar }}(as_uint(sums[at]) ^ stage >> 8);
    held_batch = batch, held_m = warp_m, held_n = first_n;
{% endif %}
  }
}
