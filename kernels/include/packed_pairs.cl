/* Rounds to the operands' dtype, two values to a register, as the tensor cores take them. */
INLINE uint pair(float2 values) {
  uint packed;
  __asm__("cvt.rn.{{ types[1] }}x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(values.x), "f"(values.y));
  return packed;
}

INLINE uint4 narrowed(float8 v) { return (uint4)(pair(v.s01), pair(v.s23), pair(v.s45), pair(v.s67)); }
