/* OpenCL allows a quotient to be 2.5 ulp off, which would move ties. One exact residual corrects it. */
INLINE V(float) V(rounded_div_x)(V(float) a, V(float) b) {
  const V(float) rough = a / b, corrected = rough + fma(-rough, b, a) / b;
  return corrected == corrected ? corrected : rough;
}
