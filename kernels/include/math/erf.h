/* x * P(x^2) / Q(x^2), a minimax fit of the relative error on [0, 3.875]. Past that, erf is 1 in f32. */
INLINE V(float) V(erf_x)(V(float) x) {
  x = x < -4.0f ? -4.0f : x;
  x = x > 4.0f ? 4.0f : x;
  const V(float) t = x * x;
  V(float) p = t * 2.0872262e-06f + 0.00028534076f;
  p = p * t + 0.0037055085f;
  p = p * t + 0.052571665f;
  p = p * t + 0.18876888f;
  p = p * t + 1.1283791f;
  V(float) q = t * 3.8498172e-05f + 0.0011512672f;
  q = q * t + 0.014848246f;
  q = q * t + 0.11346802f;
  q = q * t + 0.5006249f;
  q = q * t + 1.0f;
  V(float) y = x * p / q;
  y = y < -1.0f ? -1.0f : y;
  return y > 1.0f ? 1.0f : y;
}
