/* One aligned access: NVIDIA's compiler would split vstorea_half into one per element. */
INLINE void V(store_halves_ptx_x)(V(float) value, __global half *address) {
  union { V(float) all; float each[WIDTH]; } given = {value};
  union { HALF_V(uint) all; uint pairs[WIDTH / 2]; } result;
  #pragma unroll
  for (int i = 0; i < WIDTH / 2; i++)
    __asm__("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
            : "=r"(result.pairs[i]) : "f"(given.each[2 * i]), "f"(given.each[2 * i + 1]));
  *(__global HALF_V(uint) *)address = result.all;
}
