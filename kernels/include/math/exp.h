/* exp(x) = 2^n * exp(r), with n = round(x / ln 2). */
INLINE V(float) V(exp_x)(V(float) x) {
  /* Beyond these ends the result is 0 or infinity. NaN fails both tests and passes through. */
  x = x < -104.0f ? -104.0f : x;
  x = x > 89.0f ? 89.0f : x;
  /* Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits. */
  const V(float) shifted = x * 1.442695f + 12582912.0f;
  const V(float) p = V(exp_rest_x)(x, shifted - 12582912.0f);
  /* Two factors, since 2^n alone may overflow or be subnormal. */
  const V(uint) biased = V(as_uint)(shifted) - (0x4b400000u - 254u), first = biased >> 1;
  return p * V(as_float)(first << 23) * V(as_float)((biased - first) << 23);
}
