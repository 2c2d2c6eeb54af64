/* a - b as a float, also where it does not fit an int. */
INLINE V(float) V(difference_x)(V(int) a, V(int) b) {
  const V(uint) gap = V(as_uint)(a) - V(as_uint)(b);
  const V(float) size = TO(float, a < b ? 0u - gap : gap);
  return a < b ? -size : size;
}
