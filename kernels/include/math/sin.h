/* PoCL's vector form is wrong below 2^-7 when another lane is huge, so small arguments take the series. */
INLINE V(float) V(sin_x)(V(float) x) { return x * x < 0x1p-12f ? x * (1.0f - x * x * (1.0f / 6)) : sin(x); }
