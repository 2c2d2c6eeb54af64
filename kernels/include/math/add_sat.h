/* The built-in is a call on some CPU runtimes. */
INLINE V(int) V(add_sat_x)(V(int) a, V(int) b) {
  const V(int) sum = V(as_int)(V(as_uint)(a) + V(as_uint)(b));
  return ((sum ^ a) & (sum ^ b)) < 0 ? (a >> 31) ^ INT_MAX : sum;
}
