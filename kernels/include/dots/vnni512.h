/* Each lane holds four bytes: unsigned on the left, and signed on the right. */
INLINE vec multiply_add(vec a, vec b, vec c) {
  return as_uint16(__builtin_ia32_vpdpbusd512(as_int16(c), as_int16(a), as_int16(b)));
}
