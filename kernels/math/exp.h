/* exp(x) = 2^n * exp(r), with n = round(x / ln 2) and a minimax polynomial for exp(r). */
INLINE V(float) V(exp_x)(V(float) x) {
  /* Beyond these ends the result is 0 or infinity. NaN fails both tests and passes through. */
  x = x < -104.0f ? -104.0f : x;
  x = x > 89.0f ? 89.0f : x;
  /* Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits. */
  const V(float) shifted = x * 1.442695f + 12582912.0f;
  const V(float) n = shifted - 12582912.0f;
  /* ln 2 in two parts: the first is short enough for an exact product. */
  V(float) r = n * -0.693359375f + x;
  r = n * 2.1219444e-4f + r;
  V(float) p = r * 0.0013814559f + 0.008368736f;
  p = p * r + 0.04166839f;
  p = p * r + 0.16666521f;
  p = p * r + 0.49999994f;
  p = p * r + 1.0f;
  p = p * r + 1.0f;
  /* Two factors, since 2^n alone may overflow or be subnormal. */
  const V(uint) biased = V(as_uint)(shifted) - (0x4b400000u - 254u), first = biased >> 1;
  return p * V(as_float)(first << 23) * V(as_float)((biased - first) << 23);
}
