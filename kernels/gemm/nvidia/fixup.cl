{# Split-K without a second launch. A piece is one warp's 16 rows of a block. #}
{% set kind = "f" if scalar == "float" else "r" %}
{% set four = "float4" if scalar == "float" else "uint4" %}
#define PARTS {{ tile.parts }}
#define ARRIVALS {{ fixup.arrivals }}
#define POLLS 16

/* In the parts' order, whichever is its own, so that every run gives the same bits. */
INLINE void add_in_order(scalar sums[4], const {{ four }} others[PARTS - 1], uint part) {
  const {{ four }} own = ({{ four }})(sums[0], sums[1], sums[2], sums[3]);
  {{ four }} total = 0;
  #pragma unroll
  for (uint at = 0; at < PARTS; at++) {
    total += at == part ? own : 0;
    if (at < PARTS - 1) total += others[at];
  }
  sums[0] = total.x, sums[1] = total.y, sums[2] = total.z, sums[3] = total.w;
}

/* Of the parts of a piece, all but the last to arrive store their sums. The last adds them up, and gets true.
   One part waits a little to be the last, which spreads that work, and saves it a store. No result depends on the wait. */
INLINE bool sum_parts(PARAMETERS, scalar sums[{{ count }}], uint piece, uint part, bool has_rows, uint lane) {
  __global {{ four }} *const partial = (__global {{ four }} *){{ fixup.partial }} + piece * (PARTS * {{ count // 4 }} * 32) + lane;
  uint before = 0;
  #pragma unroll 1
  for (int polls = 0; piece % (CONSUMERS / 32) % PARTS == part && polls < POLLS && before != PARTS - 1; polls++)
    PTX("ld.acquire.gpu.global.u32 %0, [%1]; shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "=r"(before) : "l"(ARRIVALS + piece) : "memory");
  if (before != PARTS - 1) {
    if (has_rows) {
      #pragma unroll
      for (int at = 0; at < {{ count // 4 }}; at++)
        PTX("st.global.cg.v4.b32 [%0], { %1, %2, %3, %4 };" ::"l"(partial + (part * {{ count // 4 }} + at) * 32),
            "{{ kind }}"(sums[4 * at]), "{{ kind }}"(sums[4 * at + 1]), "{{ kind }}"(sums[4 * at + 2]), "{{ kind }}"(sums[4 * at + 3]) : "memory");
    }
    PTX("bar.warp.sync -1;" ::: "memory");
    if (lane == 0) PTX("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(ARRIVALS + piece) : "memory");
    PTX("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(before) :: "memory");
    if (before != PARTS - 1) return false;
  }
  if (lane == 0) ARRIVALS[piece] = 0;
  /* The barriers also keep the assembler from starting more loads than it has registers for. */
{% for some in range(count // 4) | batch(fixup.at_once) %}
  PTX("bar.warp.sync -1;" ::: "memory");
  if (has_rows) {
    {{ four }} others[{{ some | length }}][PARTS - 1];
    #pragma unroll
    for (int at = 0; at < {{ some | length }} * (PARTS - 1); at++) {
      const uint vector = at / (PARTS - 1), other = at % (PARTS - 1);
      {{ four[:-1] }} x, y, z, w;
      PTX("ld.global.cg.v4.b32 { %0, %1, %2, %3 }, [%4];" : "={{ kind }}"(x), "={{ kind }}"(y), "={{ kind }}"(z), "={{ kind }}"(w)
          : "l"(partial + ((other + (other >= part)) * {{ count // 4 }} + {{ some[0] }} + vector) * 32) : "memory");
      others[vector][other] = ({{ four }})(x, y, z, w);
    }
    #pragma unroll
    for (int at = 0; at < {{ some | length }}; at++) add_in_order(sums + 4 * ({{ some[0] }} + at), others[at], part);
  }
{% endfor %}
  return true;
}

