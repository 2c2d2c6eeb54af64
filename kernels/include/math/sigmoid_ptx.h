/* Two hardware approximations, each within 2 ulp, without the range tests that exp() and / would add. */
INLINE V(float) V(sigmoid_ptx_x)(V(float) x) {
  union { V(float) all; float each[WIDTH]; } value = {x * -1.442695f};
  #pragma unroll
  for (int i = 0; i < WIDTH; i++)
    __asm__("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 0f3F800000; rcp.approx.ftz.f32 %0, %0;" : "+f"(value.each[i]));
  return value.all;
}
