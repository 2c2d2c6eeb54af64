/* On some CPU runtimes vstore_half is a call, across which no vector register survives. */
INLINE void V(store_halves_x)(V(float) value, __global half *address) {
#if defined(__F16C__) && WIDTH >= 8 && __clang_major__ < 22
  typedef short8 __attribute__((aligned(2))) loose;
  __global loose *eights = (__global loose *)address;
  eights[0] = __builtin_ia32_vcvtps2ph256(value.s01234567, 0);
#if WIDTH == 16
  eights[1] = __builtin_ia32_vcvtps2ph256(value.hi, 0);
#endif
#elif WIDTH == 16
  vstore_half8(value.lo, 0, address), vstore_half8(value.hi, 1, address);
#else
  V(vstore_half)(value, 0, address);
#endif
}
