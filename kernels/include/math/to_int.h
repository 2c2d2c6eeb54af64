/* Truncates and saturates, and NaN gives 0. OpenCL leaves a plain conversion out of range undefined. */
INLINE V(int) V(to_int_x)(V(float) x) {
  const V(float) low = x < -0x1p31f ? -0x1p31f : x;
  const V(int) inside = TO(int, low < 0x1p31f ? low : 0.0f);
  return x >= 0x1p31f ? INT_MAX : inside;
}
