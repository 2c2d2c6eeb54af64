/* For scale = f * 2^e with f in [0.5, 1): f * 2^31, which is exact. NaN counts as 0, and infinity as the largest float. */
INLINE V(int) V(multiplier_of_x)(V(float) scale) {
  const V(int) bits = V(as_int)(scale) & 0x7fffffff;
  const V(int) size = (((bits < 0x7f800000 ? bits : 0x7f7fffff) & 0x7fffff) | 0x800000) << 7;
  return scale > 0.0f ? size : scale < 0.0f ? -size : 0;
}
