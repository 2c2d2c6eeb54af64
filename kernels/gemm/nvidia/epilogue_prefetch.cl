{# What a wgmma epilogue will read is asked for before the block's main loop. #}
{% if tiles or columns %}
INLINE void prefetch_epilogue(PARAMETERS, uint base, index batch, index m, index first_n, uint warp, uint lane) {
  const index end_n = MIN(first_n + BLOCK_N, N);
{% for address, size in tiles %}
  /* Row m, into the L2 cache. Two threads share a row. No address can fault. */
  #pragma unroll
  for (index column = 0; column < BLOCK_N; column += {{ 256 // size }}) {
    const index n = first_n + column + lane % 2 * {{ 128 // size }};
    if (n < end_n) PTX("prefetch.global.L2 [%0];" ::"l"({{ address.pointer }} + ({{ address.offset }})));
  }
{% endfor %}
{% for address, size in columns %}
  /* Into the L1 cache, by copying a word of each 32-byte sector to spare shared memory. */
  if (warp == {{ loop.index0 % 4 }}) {
    const index n = first_n + lane * {{ 32 // size }};
    if (n < end_n)
      PTX("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(SPARE + lane * 4), "l"((ulong)({{ address.pointer }} + ({{ address.offset }})) & ~3UL));
  }
{% endfor %}
}

{% endif %}
