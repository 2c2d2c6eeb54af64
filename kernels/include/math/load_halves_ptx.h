/* One aligned access: NVIDIA's compiler would split vloada_half into one per element.
   Only the access depends on `is_wanted`: a branch around the conversion too would wait for each load in turn. */
INLINE V(float) V(load_halves_ptx_x)(__global const half *address, bool is_wanted) {
  union { HALF_V(uint) all; uint pairs[WIDTH / 2]; } loaded = {is_wanted ? *(__global const HALF_V(uint) *)address : (HALF_V(uint))(0)};
  union { V(float) all; float each[WIDTH]; } result;
  #pragma unroll
  for (int i = 0; i < WIDTH / 2; i++)
    __asm__("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
            : "=f"(result.each[2 * i]), "=f"(result.each[2 * i + 1]) : "r"(loaded.pairs[i]));
  return result.all;
}
