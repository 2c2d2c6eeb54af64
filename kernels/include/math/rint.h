/* To the nearest whole number, ties to even: from 2^23 on, a float has no fraction. */
INLINE V(float) V(rint_x)(V(float) x) {
  const V(float) large = V(as_float)((V(as_uint)(x) & 0x80000000u) | 0x4b000000u), sum = x + large;
  return (x > -0x1p23f) & (x < 0x1p23f) ? sum - large : x;
}
