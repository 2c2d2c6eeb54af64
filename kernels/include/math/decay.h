/* exp(x) where x is at most 0, as in exp.h. Results that would be subnormal may be 0, which spares a second factor. */
INLINE V(float) V(decay_x)(V(float) x) {
  x = x < -88.0f ? -88.0f : x;
  /* 1.5 * 2^23 + 127, which leaves the biased exponent in the low bits. */
  const V(float) shifted = x * 1.442695f + 12583039.0f;
  return V(exp_rest_x)(x, shifted - 12583039.0f) * V(as_float)(V(as_uint)(shifted) << 23);
}
