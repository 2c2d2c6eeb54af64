/* Rounds to f16, two values to a register, as the tensor cores take them. */
INLINE uint pair(float2 values) {
  uint halves;
  __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(halves) : "f"(values.x), "f"(values.y));
  return halves;
}

INLINE uint4 narrowed(float8 v) { return (uint4)(pair(v.s01), pair(v.s23), pair(v.s45), pair(v.s67)); }
