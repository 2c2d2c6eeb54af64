description: Every operator, attribute and spelling of a dtype, with the results that the release gave.
tensors:
  x: {shape: [4, 8]}
  p: {shape: [4, 8], uniform: [0.5, 2]}
  w: {shape: [8, 4]}
  g: {shape: [8]}
  u: {shape: [4, 8], dtype: u8}
  uw: {shape: [8, 4], dtype: u8}
  acc: {shape: [4, 8], dtype: s32}
  im: {shape: [1, 5, 5, 4]}
  planes: {shape: [1, 4, 3, 3], layout: nchw}
  f: {shape: [2, 2, 2, 2]}
  f4: {shape: [2, 2, 2, 4]}
  bias: {shape: [2]}
  taps: {shape: [2, 2, 4]}
  qim: {shape: [1, 4, 4, 4], dtype: u8}
  qf: {shape: [2, 2, 2, 4], dtype: s8}
  qtaps: {shape: [2, 2, 4], dtype: s8}
  q: {shape: [1, 2, 3, 4]}
  mask: {shape: [3, 3]}
  at: {values: [3, 0], dtype: s32}
ops:
  - {op: add, in: [x, p], out: add_1}
  - {op: sub, in: [x, p], out: sub_1}
  - {op: mul, in: [x, p], out: mul_1}
  - {op: div, in: [x, p], out: div_1}
  - {op: min, in: [x, p], out: min_1}
  - {op: max, in: [x, p], out: max_1}
  - {op: less, in: [x, p], out: less_1}
  - {op: equal, in: [x, p], out: equal_1}
  - {op: pow, in: [p, x], out: pow_1}
  - {op: neg, in: x, out: neg_1}
  - {op: abs, in: x, out: abs_1}
  - {op: exp, in: x, out: exp_1}
  - {op: sin, in: x, out: sin_1}
  - {op: cos, in: x, out: cos_1}
  - {op: relu, in: x, out: relu_1}
  - {op: leaky_relu, in: x, out: leaky_relu_1}
  - {op: erf, in: x, out: erf_1}
  - {op: tanh, in: x, out: tanh_1}
  - {op: sigmoid, in: x, out: sigmoid_1}
  - {op: silu, in: x, out: silu_1}
  - {op: hardswish, in: x, out: hardswish_1}
  - {op: gelu, in: x, out: gelu_1}
  - {op: softmax, in: x, out: softmax_1}
  - {op: layer_norm, in: [x, g], out: layer_norm_1}
  - {op: rms_norm, in: [x, g], out: rms_norm_1}
  - {op: log, in: p, out: log_1}
  - {op: sqrt, in: p, out: sqrt_1}
  - {op: rsqrt, in: p, out: rsqrt_1}
  - {op: clamp, in: x, min: -0.5, max: 0.25, out: clamp_1}
  - {op: less, in: [x, 0], out: less_2}
  - {op: where, in: [_, x, p], out: where_1}
  - {op: leaky_relu, in: x, alpha: 0.25, out: leaky_relu_2}
  - {op: gelu, in: x, approximate: true, out: gelu_2}
  - {op: quantize, in: x, to: u8, scale: 0.01, zero_point: 100, out: quantize_1}
  - {op: dequantize, in: u, to: f32, scale: 0.5, zero_point: 10, out: dequantize_1}
  - {op: requantize, in: acc, to: s8, mode: fixedpoint, multiplier: 1500000000, shift: 3, zero_point: 2, out: requantize_1}
  - {op: requantize, in: acc, to: s8, mode: float, scale: 0.1, out: requantize_2}
  - {op: requantize, in: acc, to: u8, mode: shift, offset: 1000, multiplier: 3, shift: 5, out: requantize_3}
  - {op: matmul, in: [w, x], adj_lhs: true, adj_rhs: true, out: matmul_1}
  - {op: matmul, in: [u, uw], lhs_zero_point: 3, rhs_zero_point: 100, out: matmul_2}
  - {op: gemmlowp, in: [u, uw], a_offset: -126, b_offset: -130, output_offset: 50000, output_mult_int: 3, shift: 10, settings: {strategy: portable_tile, m0: 2, n0: 2, k0: 2}, out: gemmlowp_1}
  - {op: reshape_lhs, in: x, m0: 2, k0: 2, v0: 2, transpose: false, interleave: false, out: reshape_lhs_1}
  - {op: reshape_rhs, in: w, n0: 2, k0: 4, h0: 2, transpose: true, interleave: true, export_to_cl_image: true, out: reshape_rhs_1}
  - {op: interleave4x4, in: x, out: interleave4x4_1}
  - {op: transpose1xw, in: w, out: transpose1xw_1}
  - {op: conv2d, in: [im, f, bias], stride: [1, 2], dilation: 2, pad: same, groups: 2, out: conv2d_1}
  - {op: conv2d, in: [im, f4], pad: [1, 0, 0, 1], settings: {strategy: portable_tile, m0: 2, n0: 2, k0: 2}, out: conv2d_2}
  - {op: conv2d, in: [qim, qf], input_zero_point: 128, weight_zero_point: 1, pad: 1, out: conv2d_3}
  - {op: depthwise_conv2d, in: [im, taps], stride: 2, dilation: [1, 2], pad: same, out: depthwise_conv2d_1}
  - {op: depthwise_conv2d, in: [qim, qtaps], input_zero_point: 128, weight_zero_point: 1, out: depthwise_conv2d_2}
  - {op: pool2d, in: im, mode: max, size: 2, stride: 2, ceil_mode: true, out: pool2d_1}
  - {op: pool2d, in: im, mode: avg, size: [3, 2], pad: same, exclude_padding: false, out: pool2d_2}
  - {op: pool2d, in: planes, mode: avg, size: global, out: pool2d_3}
  - {op: pool2d, in: im, global: true, out: pool2d_4}
  - {op: resize, in: im, size: [3, 4], mode: bilinear, sampling: center, out: resize_1}
  - {op: resize, in: im, size: [2, 3], mode: nearest, sampling: top_left, align_corners: true, out: resize_2}
  - {op: softmax, in: x, axis: 0, beta: 2, log: true, out: softmax_2}
  - {op: layer_norm, in: [x, g, g], epsilon: 0.01, out: layer_norm_2}
  - {op: rms_norm, in: [x, g, g], epsilon: 0.01, out: rms_norm_2}
  - {op: reduce, in: x, mode: sum, out: reduce_1}
  - {op: reduce, in: x, mode: mean, axes: [1], keepdims: true, out: reduce_2}
  - {op: reduce, in: x, mode: max, axes: 0, out: reduce_3}
  - {op: reduce, in: x, mode: min, axes: [-1], out: reduce_4}
  - {op: attention, in: [q, q, q], out: attention_1}
  - {op: attention, in: [q, q, q, mask], scale: 0.3, causal: true, out: attention_2}
  - {op: reshape, in: x, shape: [1, 2, -1, 4], layout: nchw, out: reshape_1}
  - {op: reshape, in: x, shape: [1, 2, -1, 4], layout: nhwc, out: reshape_2}
  - {op: transpose, in: planes, perm: [0, 2, 3, 1], layout: nhwc, out: transpose_1}
  - {op: transpose, in: im, perm: [0, 3, 1, 2], layout: nchw, out: transpose_2}
  - {op: slice, in: x, axis: 1, start: 1, stop: 7, step: 2, out: slice_1}
  - {op: concat, in: [x, p], axis: 1, out: concat_1}
  - {op: pad, in: x, widths: [[0, 1], [1, 0]], value: 9, out: pad_1}
  - {op: gather, in: [x, at], axis: 1, out: gather_1}
  - {op: cast, in: u, to: f32, out: cast_1}
  - {op: cast, in: u, to: f16, out: cast_2}
  - {op: cast, in: u, to: s8, out: cast_3}
  - {op: cast, in: u, to: u8, out: cast_4}
  - {op: cast, in: u, to: s16, out: cast_5}
  - {op: cast, in: u, to: s32, out: cast_6}
  - {op: cast, in: u, to: float32, out: cast_7}
  - {op: cast, in: u, to: float16, out: cast_8}
  - {op: cast, in: u, to: int8, out: cast_9}
  - {op: cast, in: u, to: uint8, out: cast_10}
  - {op: cast, in: u, to: int16, out: cast_11}
  - {op: cast, in: u, to: int32, out: cast_12}
  - {op: cast, in: u, to: fp32, out: cast_13}
  - {op: cast, in: u, to: fp16, out: cast_14}
  - {op: cast, in: u, to: float, out: cast_15}
  - {op: cast, in: u, to: half, out: cast_16}
  - {op: cast, in: u, to: i8, out: cast_17}
  - {op: cast, in: u, to: i16, out: cast_18}
  - {op: cast, in: u, to: i32, out: cast_19}
outputs: [add_1, sub_1, mul_1, div_1, min_1, max_1, less_1, equal_1, pow_1, neg_1, abs_1, exp_1, sin_1, cos_1, relu_1,
  leaky_relu_1, erf_1, tanh_1, sigmoid_1, silu_1, hardswish_1, gelu_1, softmax_1, layer_norm_1, rms_norm_1, log_1,
  sqrt_1, rsqrt_1, clamp_1, less_2, where_1, leaky_relu_2, gelu_2, quantize_1, dequantize_1, requantize_1, requantize_2,
  requantize_3, matmul_1, matmul_2, gemmlowp_1, reshape_lhs_1, reshape_rhs_1, interleave4x4_1, transpose1xw_1, conv2d_1,
  conv2d_2, conv2d_3, depthwise_conv2d_1, depthwise_conv2d_2, pool2d_1, pool2d_2, pool2d_3, pool2d_4, resize_1,
  resize_2, softmax_2, layer_norm_2, rms_norm_2, reduce_1, reduce_2, reduce_3, reduce_4, attention_1, attention_2,
  reshape_1, reshape_2, transpose_1, transpose_2, slice_1, concat_1, pad_1, gather_1, cast_1, cast_2, cast_3, cast_4,
  cast_5, cast_6, cast_7, cast_8, cast_9, cast_10, cast_11, cast_12, cast_13, cast_14, cast_15, cast_16, cast_17,
  cast_18, cast_19]
expect:
  values:
    add_1: {file: operators.npz, key: add_1}
    sub_1: {file: operators.npz, key: sub_1}
    mul_1: {file: operators.npz, key: mul_1}
    div_1: {file: operators.npz, key: div_1}
    min_1: {file: operators.npz, key: min_1}
    max_1: {file: operators.npz, key: max_1}
    less_1: {file: operators.npz, key: less_1}
    equal_1: {file: operators.npz, key: equal_1}
    pow_1: {file: operators.npz, key: pow_1}
    neg_1: {file: operators.npz, key: neg_1}
    abs_1: {file: operators.npz, key: abs_1}
    exp_1: {file: operators.npz, key: exp_1}
    sin_1: {file: operators.npz, key: sin_1}
    cos_1: {file: operators.npz, key: cos_1}
    relu_1: {file: operators.npz, key: relu_1}
    leaky_relu_1: {file: operators.npz, key: leaky_relu_1}
    erf_1: {file: operators.npz, key: erf_1}
    tanh_1: {file: operators.npz, key: tanh_1}
    sigmoid_1: {file: operators.npz, key: sigmoid_1}
    silu_1: {file: operators.npz, key: silu_1}
    hardswish_1: {file: operators.npz, key: hardswish_1}
    gelu_1: {file: operators.npz, key: gelu_1}
    softmax_1: {file: operators.npz, key: softmax_1}
    layer_norm_1: {file: operators.npz, key: layer_norm_1}
    rms_norm_1: {file: operators.npz, key: rms_norm_1}
    log_1: {file: operators.npz, key: log_1}
    sqrt_1: {file: operators.npz, key: sqrt_1}
    rsqrt_1: {file: operators.npz, key: rsqrt_1}
    clamp_1: {file: operators.npz, key: clamp_1}
    less_2: {file: operators.npz, key: less_2}
    where_1: {file: operators.npz, key: where_1}
    leaky_relu_2: {file: operators.npz, key: leaky_relu_2}
    gelu_2: {file: operators.npz, key: gelu_2}
    quantize_1: {file: operators.npz, key: quantize_1}
    dequantize_1: {file: operators.npz, key: dequantize_1}
    requantize_1: {file: operators.npz, key: requantize_1}
    requantize_2: {file: operators.npz, key: requantize_2}
    requantize_3: {file: operators.npz, key: requantize_3}
    matmul_1: {file: operators.npz, key: matmul_1}
    matmul_2: {file: operators.npz, key: matmul_2}
    gemmlowp_1: {file: operators.npz, key: gemmlowp_1}
    reshape_lhs_1: {file: operators.npz, key: reshape_lhs_1}
    reshape_rhs_1: {file: operators.npz, key: reshape_rhs_1}
    interleave4x4_1: {file: operators.npz, key: interleave4x4_1}
    transpose1xw_1: {file: operators.npz, key: transpose1xw_1}
    conv2d_1: {file: operators.npz, key: conv2d_1}
    conv2d_2: {file: operators.npz, key: conv2d_2}
    conv2d_3: {file: operators.npz, key: conv2d_3}
    depthwise_conv2d_1: {file: operators.npz, key: depthwise_conv2d_1}
    depthwise_conv2d_2: {file: operators.npz, key: depthwise_conv2d_2}
    pool2d_1: {file: operators.npz, key: pool2d_1}
    pool2d_2: {file: operators.npz, key: pool2d_2}
    pool2d_3: {file: operators.npz, key: pool2d_3}
    pool2d_4: {file: operators.npz, key: pool2d_4}
    resize_1: {file: operators.npz, key: resize_1}
    resize_2: {file: operators.npz, key: resize_2}
    softmax_2: {file: operators.npz, key: softmax_2}
    layer_norm_2: {file: operators.npz, key: layer_norm_2}
    rms_norm_2: {file: operators.npz, key: rms_norm_2}
    reduce_1: {file: operators.npz, key: reduce_1}
    reduce_2: {file: operators.npz, key: reduce_2}
    reduce_3: {file: operators.npz, key: reduce_3}
    reduce_4: {file: operators.npz, key: reduce_4}
    attention_1: {file: operators.npz, key: attention_1}
    attention_2: {file: operators.npz, key: attention_2}
    reshape_1: {file: operators.npz, key: reshape_1}
    reshape_2: {file: operators.npz, key: reshape_2}
    transpose_1: {file: operators.npz, key: transpose_1}
    transpose_2: {file: operators.npz, key: transpose_2}
    slice_1: {file: operators.npz, key: slice_1}
    concat_1: {file: operators.npz, key: concat_1}
    pad_1: {file: operators.npz, key: pad_1}
    gather_1: {file: operators.npz, key: gather_1}
    cast_1: {file: operators.npz, key: cast_1}
    cast_2: {file: operators.npz, key: cast_2}
    cast_3: {file: operators.npz, key: cast_3}
    cast_4: {file: operators.npz, key: cast_4}
    cast_5: {file: operators.npz, key: cast_5}
    cast_6: {file: operators.npz, key: cast_6}
    cast_7: {file: operators.npz, key: cast_7}
    cast_8: {file: operators.npz, key: cast_8}
    cast_9: {file: operators.npz, key: cast_9}
    cast_10: {file: operators.npz, key: cast_10}
    cast_11: {file: operators.npz, key: cast_11}
    cast_12: {file: operators.npz, key: cast_12}
    cast_13: {file: operators.npz, key: cast_13}
    cast_14: {file: operators.npz, key: cast_14}
    cast_15: {file: operators.npz, key: cast_15}
    cast_16: {file: operators.npz, key: cast_16}
    cast_17: {file: operators.npz, key: cast_17}
    cast_18: {file: operators.npz, key: cast_18}
    cast_19: {file: operators.npz, key: cast_19}
