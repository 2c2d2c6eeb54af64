/* Small arguments take the series, for the reason in sin.h. */
INLINE V(float) V(cos_x)(V(float) x) { return x * x < 0x1p-12f ? 1.0f - x * x * 0.5f : cos(x); }
