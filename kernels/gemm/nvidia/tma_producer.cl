{# The start of a wgmma kernel. One warp feeds the pipeline, and only the consumers go on. #}
{% from "gemm/blocks.cl" import place_block %}
  const uint lane = get_local_id(0) % 32, warp = own_warp();
  uint base, stage = 0, parity = 0;
#ifdef IS_STEP
  /* A persistent kernel has made the descriptors and the mbarriers. */
  __global const uchar *maps = task.maps;
  base = (uint)(size_t)task.memory;
#else
  __global uchar *maps = {{ maps }} + get_group_id(0) * 256;
  base = start_pipeline(TENSORS, maps, warp);
#endif

  if (warp >= CONSUMERS / 32) {
{% if registers %}
    /* A whole warpgroup gives up its registers, and one of its warps stays. */
    PTX("//@setmaxnreg.dec.sync.aligned.u32 {{ registers[1] }};");
{% endif %}
    if (warp > CONSUMERS / 32 || !is_elected()) return;
#ifdef IS_STEP
    /* TMA must see what earlier steps have stored. */
    PTX("fence.proxy.async.global;" ::: "memory");
#endif
    for (uint number = get_group_id(0); number < BLOCKS; number += get_num_groups(0)) {
{{ place_block(ordered | default("number"), tile.parts) | indent(4, first=true) -}}
      #pragma unroll 1
      for (int step = part * PART_STEPS; step < MIN((part + 1) * PART_STEPS, STEPS); step++) {
        claim(base, stage, parity, COPIED_BYTES);
        copy_lhs(TENSORS, STAGE(stage), maps, batch, first_m, step * STEP, FULL(stage));
{% if sides | length > 1 %}
        #pragma unroll
        for (int tap = 0; tap < TAPS; tap++)
          copy_rhs(TENSORS, RHS(stage, tap), maps + 128, batch, first_n, tap * (K / TAPS) + step * STEP, FULL(stage));
{% endif %}
        if (++stage == STAGES) stage = 0, parity ^= 1;
      }
    }
    return;
  }
{% if registers %}
  PTX("//@setmaxnreg.inc.sync.aligned.u32 {{ registers[0] }};");
{% endif %}
