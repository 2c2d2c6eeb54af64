/* Each lane holds two 16-bit values. The instruction for byte pairs would saturate. */
typedef short short32 __attribute__((vector_size(64)));

INLINE vec multiply_add(vec a, vec b, vec c) {
  c += as_uint16(__builtin_ia32_pmaddwd512(__builtin_astype(a, short32), __builtin_astype(b, short32)));
  /* Keeps the compiler from regrouping the additions, for which it lacks the registers. */
  __asm__("" : "+v"(c));
  return c;
}
