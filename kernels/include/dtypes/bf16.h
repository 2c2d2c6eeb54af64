/* A bf16 is the upper half of an f32, so none of this needs an extension. */
#if HAS_MMA && WIDTH % 2 == 0
typedef union { HALF_V(uint) all; uint pairs[WIDTH / 2]; } V(bf16_words_x);
typedef union { V(float) all; float each[WIDTH]; } V(bf16_values_x);
#endif
typedef V(ushort) __attribute__((aligned(2))) V(loose_ushort);

/* The nearest, ties to even, in the upper half. A NaN is kept from rounding to infinity or wrapping to zero. */
INLINE V(uint) V(bf16_bits_x)(V(float) x) {
  const V(uint) bits = V(as_uint)(x);
  return x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u);
}

INLINE V(float) V(round_to_bf16_x)(V(float) x) { return V(as_float)(V(bf16_bits_x)(x) & 0xffff0000u); }

INLINE V(float) V(load_bf16_x)(__global const ushort *address, bool is_aligned, bool is_wanted) {
#if HAS_MMA && WIDTH % 2 == 0
  /* NVIDIA's compiler takes a vector of 16-bit values apart, and leaves one of words whole. */
  if (is_aligned) {
    V(bf16_words_x) loaded = {is_wanted ? *(__global const HALF_V(uint) *)address : (HALF_V(uint))(0)};
    V(bf16_values_x) result;
    #pragma unroll
    for (int i = 0; i < WIDTH / 2; i++)
      __asm__("{ .reg .b16 low, high; mov.b32 {low, high}, %2; mov.b32 %0, {0, low}; mov.b32 %1, {0, high}; }"
              : "=f"(result.each[2 * i]), "=f"(result.each[2 * i + 1]) : "r"(loaded.pairs[i]));
    return result.all;
  }
#endif
  if (!is_wanted) return (V(float))(0);
#if WIDTH == 1 || (WIDTH != 3 && IS_CPU)
  const V(ushort) bits = *(__global const V(loose_ushort) *)address;
#else
  const V(ushort) bits = is_aligned ? *(__global const V(ushort) *)address : V(vload)(0, address);
#endif
  return V(as_float)(TO(uint, bits) << 16);
}

INLINE void V(store_bf16_x)(V(float) value, __global ushort *address, bool is_aligned) {
#if HAS_MMA && WIDTH % 2 == 0
  if (is_aligned) {
    V(bf16_values_x) given = {value};
    V(bf16_words_x) result;
    #pragma unroll
    for (int i = 0; i < WIDTH / 2; i++)
      __asm__("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(result.pairs[i]) : "f"(given.each[2 * i]), "f"(given.each[2 * i + 1]));
    *(__global HALF_V(uint) *)address = result.all;
    return;
  }
#endif
  const V(ushort) bits = TO(ushort, V(bf16_bits_x)(value) >> 16);
#if WIDTH == 1 || (WIDTH != 3 && IS_CPU)
  *(__global V(loose_ushort) *)address = bits;
#else
  if (is_aligned) *(__global V(ushort) *)address = bits;
  else V(vstore)(bits, 0, address);
#endif
}
