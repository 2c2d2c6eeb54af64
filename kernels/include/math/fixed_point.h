/* x * multiplier * 2^-31 rounded half up, then / 2^shift rounded half away from zero, plus zero; saturating.
   It works on a sign and a size, since vector units have few signed 64-bit instructions. */
INLINE V(int) V(fixed_point_x)(V(int) x, V(int) multiplier, V(int) shift, V(int) zero) {
  const V(int) is_negative = (x ^ multiplier) < 0;
  const V(uint) a = x < 0 ? 0u - V(as_uint)(x) : V(as_uint)(x);
  const V(uint) b = multiplier < 0 ? 0u - V(as_uint)(multiplier) : V(as_uint)(multiplier);
  /* A left shift comes off the divisor, where it cannot overflow. */
  const V(uint) bits = V(as_uint)(shift < -31 ? 0 : shift < 0 ? 31 + shift : 31);
  const V(uint) nudge = (((V(uint))(1) << bits) - (is_negative ? 1u : (V(uint))(0))) >> 1;
#if HAS_INT64
  const V(ulong) scaled = (TO(ulong, a) * TO(ulong, b) + TO(ulong, nudge)) >> TO(ulong, bits);
  const V(uint) low = TO(uint, scaled), high = TO(uint, scaled >> 32);
#else
  const V(uint) lower = a * b + nudge, upper = mul_hi(a, b) + (lower < nudge ? 1u : (V(uint))(0));
  const V(uint) low = lower >> bits | upper << 1 << (31u - bits), high = upper >> bits;
#endif
  V(uint) size = (shift >= 0) | (high == 0) ? low : UINT_MAX;
  size = is_negative | (size < INT_MAX) ? size : INT_MAX;
  const V(uint) halved = size >> (V(as_uint)(shift) - 1u);
  size = shift > 32 ? 0u : shift > 0 ? (halved >> 1) + (halved & 1u) : size;
  const V(uint) biased = V(as_uint)(zero) ^ 0x80000000u, room = is_negative ? biased : ~biased;
  size = size < room ? size : room;
  return V(as_int)((is_negative ? biased - size : biased + size) ^ 0x80000000u);
}
