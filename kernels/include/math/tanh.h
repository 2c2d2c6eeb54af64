/* x * P(x^2) / Q(x^2), a minimax fit of the relative error on [0, 8.75]. Past that, tanh is 1 in f32. */
INLINE V(float) V(tanh_x)(V(float) x) {
  x = x < -10.0f ? -10.0f : x;
  x = x > 10.0f ? 10.0f : x;
  const V(float) t = x * x;
  V(float) p = t * 1.3805938e-08f + 2.092961e-05f;
  p = p * t + 0.0035149036f;
  p = p * t + 0.13397248f;
  p = p * t + 1.0f;
  V(float) q = t * 7.959619e-07f + 0.00033173274f;
  q = q * t + 0.025950333f;
  q = q * t + 0.4673057f;
  q = q * t + 1.0f;
  V(float) y = x * p / q;
  y = y < -1.0f ? -1.0f : y;
  return y > 1.0f ? 1.0f : y;
}
