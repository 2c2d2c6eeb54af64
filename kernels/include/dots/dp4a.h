/* Each lane holds four bytes. */
#if LHS_SIGNED
#define LHS_TYPE ".s32"
#else
#define LHS_TYPE ".u32"
#endif
#if RHS_SIGNED
#define RHS_TYPE ".s32"
#else
#define RHS_TYPE ".u32"
#endif

INLINE uint dot_add(uint a, uint b, uint c) {
  uint sum;
  __asm__("dp4a" LHS_TYPE RHS_TYPE " %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(b), "r"(c));
  return sum;
}

INLINE vec multiply_add(vec a, vec b, vec c) {
  return (vec)(dot_add(a.x, b.x, c.x), dot_add(a.y, b.y, c.y), dot_add(a.z, b.z, c.z), dot_add(a.w, b.w, c.w));
}
