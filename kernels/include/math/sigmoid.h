INLINE V(float) V(sigmoid_x)(V(float) x) { return 1.0f / (V(exp_x)(-x) + 1.0f); }
