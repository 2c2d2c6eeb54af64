#if HAS_INT64
/* fixed_point for a positive multiplier and a shift from 1 to 31. Its two roundings are floors of sums, so they merge. */
INLINE V(int) V(fixed_point_right_x)(V(int) x, V(int) multiplier, V(int) shift) {
  const V(long) halves = ((V(long))(1) << TO(long, shift + 30)) + (1 << 30);
  const V(long) sum = TO(long, x) * TO(long, multiplier) + halves + TO(long, x & INT_MIN);
  return V(as_int)(TO(uint, V(as_ulong)(sum) >> 32)) >> (shift - 1);
}
#else
INLINE V(int) V(fixed_point_right_x)(V(int) x, V(int) multiplier, V(int) shift) {
  return V(fixed_point_x)(x, multiplier, shift, 0);
}
#endif
