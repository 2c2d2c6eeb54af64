/* On some CPU runtimes vload_half is a call, across which no vector register survives. */
INLINE V(float) V(load_halves_x)(__global const half *address) {
#if defined(__F16C__) && WIDTH >= 8 && __clang_major__ < 22
  typedef short8 __attribute__((aligned(2))) loose;
  __global const loose *eights = (__global const loose *)address;
#if WIDTH == 8
  const float8 all = __builtin_ia32_vcvtph2ps256(eights[0]);
#else
  /* Older compilers convert the built-in's type by assignment, and refuse a cast. */
  const float8 low = __builtin_ia32_vcvtph2ps256(eights[0]), high = __builtin_ia32_vcvtph2ps256(eights[1]);
  const float16 all = (float16)(low, high);
#endif
  /* These bits are 0 already. Without the mask, the compiler turns comparisons back into f16 ones, lane by lane. */
  return V(as_float)(V(as_uint)(all) & 0xffffe000u);
#elif WIDTH == 16
  return (float16)(vload_half8(0, address), vload_half8(1, address));
#else
  return V(vload_half)(0, address);
#endif
}
