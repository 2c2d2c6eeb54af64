/* exp(x) / 2^n, for n = round(x / ln 2), by a minimax polynomial. */
INLINE V(float) V(exp_rest_x)(V(float) x, V(float) n) {
  /* ln 2 in two parts: the first is short enough for an exact product. */
  V(float) r = n * -0.693359375f + x;
  r = n * 2.1219444e-4f + r;
  V(float) p = r * 0.0013814559f + 0.008368736f;
  p = p * r + 0.04166839f;
  p = p * r + 0.16666521f;
  p = p * r + 0.49999994f;
  p = p * r + 1.0f;
  return p * r + 1.0f;
}
