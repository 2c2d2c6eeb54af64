/* For scale = f * 2^e with f in [0.5, 1): -e. A subnormal scale gives a shift that leaves nothing. */
INLINE V(int) V(shift_of_x)(V(float) scale) {
  return 126 - (V(as_int)(scale) >> 23 & 0xff);
}
