/* One aligned access, and three instructions for four bytes. NVIDIA's compiler takes a vector of bytes apart. */
INLINE void V(store_bytes_ptx_x)(V(int) value, __global void *address) {
  union { V(int) all; int each[WIDTH]; } given = {value};
  union { QUARTER_V(uint) all; uint words[WIDTH / 4]; } result;
  #pragma unroll
  for (int i = 0; i < WIDTH / 4; i++)
    __asm__("{ .reg .b32 a, b; prmt.b32 a, %1, %2, 0x40; prmt.b32 b, %3, %4, 0x40; prmt.b32 %0, a, b, 0x5410; }"
            : "=r"(result.words[i])
            : "r"(given.each[4 * i]), "r"(given.each[4 * i + 1]), "r"(given.each[4 * i + 2]), "r"(given.each[4 * i + 3]));
  *(__global QUARTER_V(uint) *)address = result.all;
}
