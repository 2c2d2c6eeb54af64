/* The nearest f16 value, ties to even. Adding 2^13 times the leading power of two drops 13 bits. */
INLINE V(float) V(round_to_f16_x)(V(float) x) {
  const V(uint) sign = V(as_uint)(x) & 0x80000000u;
  V(float) size = V(as_float)(V(as_uint)(x) ^ sign);
  size = size > 65536.0f ? 65536.0f : size;
  V(float) power = V(as_float)(V(as_uint)(size) & 0x7f800000u);
  power = power < 0x1p-14f ? 0x1p-14f : power;
  const V(float) large = power * 0x1p13f, sum = size + large;
  size = sum - large;
  return V(as_float)(V(as_uint)(size > 65504.0f ? INFINITY : size) | sign);
}
