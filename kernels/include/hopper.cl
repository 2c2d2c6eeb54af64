{# What Hopper's kernels share: a pipeline of mbarriers, wgmma's descriptors, and TMA for each of `sides`.
   Shared memory has the stages, anything of the kernel's own, 256 bytes of DRAFTS, the MBARRIER_PAIRS, and 128 SPARE bytes. #}
/* Lines behind //@ pass the OpenCL compiler as PTX comments. A second build, for sm_90a, sees them.
   It copies a line behind //^ to the kernel's head. */
#define STAGE(s) (base + (s) * STAGE_BYTES)
#define FULL(s) (DRAFTS + 256 + 8 * (s))
#define EMPTY(s) (FULL(s) + 8 * MBARRIER_PAIRS)
#define SPARE EMPTY(MBARRIER_PAIRS)
#define PTX __asm__ volatile
#define SHARED_BYTES {{ shared_bytes if shared_bytes is defined else tile.shared_bytes }}
#define SET(field, value) PTX("//@tensormap.replace.tile." field " [%0], " value ";" ::"r"(draft) : "memory")
#define SET32(field, value) SET(field ".shared::cta.b1024.b32", value)
#define SET_TO(field, axis, operand) PTX("//@tensormap.replace.tile." field " [%0], " #axis ", %1;" ::"r"(draft), operand : "memory")

/* Bounded, so that a mistake in the protocol is an error and not a hung card. It faults by a store to
   address 0, since beside a `trap` the assembler may serialize the wgmmas. */
INLINE void await(uint barrier_address, uint parity) {
  uint done = 0;
  for (int tries = 0; !done; tries++) {
    PTX("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(done) : "r"(barrier_address), "r"(parity) : "memory");
    if (tries == 1 << 22) PTX("st.volatile.global.u32 [%0], 0;" ::"l"(0UL) : "memory");
  }
}

/* One thread of a warp. The assembler then knows that it is alone, and needs no loop around a uniform instruction. */
INLINE bool is_elected(void) {
  uint elected;
  PTX("//@{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

/* Through a shuffle, the assembler knows that a warp's threads all take one branch. */
INLINE uint own_warp(void) {
  uint warp;
  PTX("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(warp) : "r"((uint)get_local_id(0) / 32));
  return warp;
}

/* The first four warps share this work, since the instruction takes one mbarrier at a time. */
#define EACH_OWN_PAIR _Pragma("unroll") for (uint first = 0, s = warp; first < MBARRIER_PAIRS; first += 4, s += 4) if (s < MBARRIER_PAIRS)

INLINE void make_mbarriers(uint base, uint warp) {
  if (warp >= 4 || !is_elected()) return;
  EACH_OWN_PAIR {
    PTX("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(FULL(s)) : "memory");
    PTX("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(EMPTY(s)), "n"(CONSUMERS / 32) : "memory");
  }
  PTX("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Before their memory serves anything else. */
INLINE void retire_mbarriers(uint base, uint warp) {
  if (warp >= 4 || !is_elected()) return;
  EACH_OWN_PAIR PTX("mbarrier.inval.shared::cta.b64 [%0]; mbarrier.inval.shared::cta.b64 [%1];" ::"r"(FULL(s)), "r"(EMPTY(s)) : "memory");
}

/* The producer waits for a stage to be free, and says how many bytes will fill it. */
INLINE void claim(uint base, uint stage, uint parity, uint bytes) {
  await(EMPTY(stage), parity ^ 1);
  PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(FULL(stage)), "r"(bytes) : "memory");
}

INLINE void release(uint empty, uint lane) {
  if (lane == 0) PTX("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(empty) : "memory");
}

/* wgmma's matrix descriptor: the 128-byte swizzle, in groups of 8 rows.
   An MN-major operand has 64 columns every `box_bytes`, which is 0 for a K-major one. */
INLINE ulong matrix_at(uint address, uint offset, uint box_bytes) {
  return as_ulong((uint2)(address / 16 + (offset / 16 + ((box_bytes ? box_bytes / 16 : 1) << 16)), 64 | 1 << 30));
}

{% for side in sides %}
{% set axes = side.map.axes %}
/* The TMA descriptor of {{ side.name }}. It holds a raw address, which OpenCL does not promise to keep, so
   every run makes it anew. What is out of bounds reads as zero. */
INLINE void describe_{{ side.name }}(PARAMETERS, uint draft, __global const void *tensor) {
  PTX("//@tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;" ::"r"(draft), "l"(tensor) : "memory");
  SET32("rank", "{{ axes | length - 1 }}");
  SET32("elemtype", "{{ 0 if step == 128 else 1 }}");
  SET32("swizzle_mode", "3");
{% for axis in axes %}
{% if not is_fixed(axis.stride) %}
  SET_TO("global_stride.shared::cta.b1024.b64", {{ loop.index0 - 1 }}, "l"((ulong){{ axis.stride }} * {{ 128 // step }}));
{% elif not loop.first %}
  SET("global_stride.shared::cta.b1024.b64", "{{ loop.index0 - 1 }}, {{ axis.stride * 128 // step }}");
{% endif %}
{% if loop.index0 == 1 and rows_end is defined %}
  SET_TO("global_dim.shared::cta.b1024.b32", 1, "r"((uint){{ rows_end }}));
{% elif is_fixed(axis.size) %}
  SET32("global_dim", "{{ loop.index0 }}, {{ axis.size }}");
{% else %}
  SET_TO("global_dim.shared::cta.b1024.b32", {{ loop.index0 }}, "r"((uint){{ axis.size }}));
{% endif %}
  SET32("box_dim", "{{ loop.index0 }}, {{ axis.box * axis.every }}");
  SET32("element_stride", "{{ loop.index0 }}, {{ axis.every }}");
{% endfor %}
}

INLINE void copy_{{ side.name }}(PARAMETERS, uint to, __global const uchar *map, int batch, int first, int k, uint full) {
{% set streams = side.map.is_streamed %}
{% if streams %}
  ulong policy;
  __asm__("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
{% endif %}
{% for corner in side.corners %}
  PTX("cp.async.bulk.tensor.{{ axes | length }}d.shared::cluster.global.mbarrier::complete_tx::bytes{{ ".L2::cache_hint" * streams }} "
      "[%0], [%1, { {% for _ in corner %}%{{ loop.index + 2 }}{{ " " if loop.last else ", " }}{% endfor %}}], [%2]{{ (", %" ~ (corner | length + 3)) * streams }};"
      ::"r"(to + {{ loop.index0 * side.box_bytes }}), "l"(map), "r"(full){% for place in corner %}, "r"({{ "(int)(%s)" % place if "SIZE" in place else place }}){% endfor %}{{ ', "l"(policy)' * streams }} : "memory");
{% endfor %}
}

{% endfor %}
/* A warp drafts the descriptors in shared memory, and publishes them. */
INLINE void describe(PARAMETERS, uint drafts, __global uchar *maps) {
  const uint lane = get_local_id(0) % 32;
  PTX("st.shared.v2.u32 [%0], {0, 0}; bar.warp.sync -1;" ::"r"(drafts + lane * 8) : "memory");
  if (is_elected()) {
{% for side in sides %}
    describe_{{ side.name }}(TENSORS, drafts + {{ loop.index0 * 128 }}, {{ side.pointer }});
{% endfor %}
  }
  PTX("bar.warp.sync -1;" ::: "memory");
  #pragma unroll
  for (int at = 0; at < {{ sides | length * 128 }}; at += 128)
    PTX("//@tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
        ::"l"(maps + at), "r"(drafts + at) : "memory");
}

/* All fences go before any prefetch: one between them delays the first copy by a microsecond. */
INLINE void acquire_descriptors(__global const uchar *maps) {
  if (!is_elected()) return;
{% for instruction in ("fence.proxy.tensormap::generic.acquire.gpu [%0], 128", "prefetch.tensormap [%0]") %}
{% for side in sides %}
  PTX("//@{{ instruction }};" ::"l"(maps + {{ loop.index0 * 128 }}) : "memory");
{% endfor %}
{% endfor %}
}

/* Returns the address of the stages. */
INLINE uint start_pipeline(PARAMETERS, __global uchar *maps, uint warp) {
  uint base;
  PTX("//@.shared .align 1024 .b8 stages[%1]; mov.u32 %0, stages;" : "=r"(base) : "n"(SHARED_BYTES));
  base = (base + 1023) & ~1023u;
  make_mbarriers(base, warp);
  if (warp == CONSUMERS / 32) {
    describe(TENSORS, DRAFTS, maps);
    acquire_descriptors(maps);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return base;
}

