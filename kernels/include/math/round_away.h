/* A value whose truncation is x rounded with halves away from zero. It adds the float just below 0.5. */
INLINE V(float) V(round_away_x)(V(float) x) {
  return x + V(as_float)((V(as_uint)(x) & 0x80000000u) | 0x3effffffu);
}
