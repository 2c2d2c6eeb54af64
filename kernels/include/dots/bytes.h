/* Each lane holds four bytes. In plain OpenCL C, for devices without an instruction for it. */
#define BYTE(word, at, is_signed) ((((word) >> 8 * (at) & 0xff) ^ 0x80 * (is_signed)) - 0x80 * (is_signed))

INLINE vec multiply_add(vec a, vec b, vec c) {
  #pragma unroll
  for (uint at = 0; at < 4; at++) c += BYTE(a, at, LHS_SIGNED) * BYTE(b, at, RHS_SIGNED);
  return c;
}
