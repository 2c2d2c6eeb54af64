/* Each lane holds two 16-bit values. The instruction for byte pairs would saturate. */
INLINE vec multiply_add(vec a, vec b, vec c) {
  c += as_uint8(__builtin_ia32_pmaddwd256(as_short16(a), as_short16(b)));
  /* Keeps the compiler from regrouping the additions, for which it lacks the registers. */
  __asm__("" : "+v"(c));
  return c;
}
