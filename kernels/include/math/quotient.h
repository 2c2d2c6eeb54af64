/* a / b, truncated. Dividing by 0, or INT_MIN by -1, would trap on a CPU: the first gives 0, and the second wraps. */
INLINE V(int) V(quotient_x)(V(int) a, V(int) b) {
  const V(int) whole = a / ((b == 0) | (b == -1) ? 1 : b);
  return b == 0 ? 0 : b == -1 ? V(as_int)(0u - V(as_uint)(a)) : whole;
}
