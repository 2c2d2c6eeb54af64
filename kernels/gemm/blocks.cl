{# The tensor cores' epilogue.
   An accumulator fragment gives each thread two adjacent columns of every eight, in rows r and r + 8. With the columns
   of rhs shuffled on their way in, those pairs line up into `lanes` adjacent columns, for one wide store. #}
{% macro fragment(sums, group, lower, lanes, scalar) %}
{% set first = group * 2 * lanes + lower * 2 %}
({{ scalar }}{{ lanes }})({% for at in range(lanes) %}{{ sums }}[{{ first + at // 2 * 4 + at % 2 }}]{{ "" if loop.last else ", " }}{% endfor %})
{%- endmacro %}

{% macro fragment_place(group, lower, lanes, m, n) %}
TENSORS, part, batch, {{ m }} + lane / 4 + {{ lower * 8 }}, {{ n }} + lane % 4 * {{ lanes }} + {{ group * 4 * lanes }}
{%- endmacro %}

{# A branch or a store between two loads would make the second wait for the first. So one test serves a whole row.
   A group is the 4 * `lanes` columns that four threads store together.
   With a `result_type`, the hook `result` does the loads and the arithmetic of `at_once` vectors, which `finish` then stores. #}
{% macro finish_fragments(sums, all_groups, lanes, scalar, m, n, result_type="", at_once=1) %}
{% for lower in range(2) %}
    if ({{ m }} + lane / 4 + {{ lower * 8 }} < M) {
{% for groups in all_groups | batch(at_once) %}
{% for group in groups if result_type %}
      const {{ result_type }} result{{ group }} = result({{ fragment_place(group, lower, lanes, m, n) }},
        {{ fragment(sums, group, lower, lanes, scalar) }});
{% endfor %}
{% for group in groups %}
      finish({{ fragment_place(group, lower, lanes, m, n) }},
        {{ "result%d" % group if result_type else fragment(sums, group, lower, lanes, scalar) }});
{% endfor %}
{% endfor %}
    }
{% endfor %}
{% endmacro %}

{# Threadblock swizzle: blocks go in bands of rows, so that those running together share operands in the L2 cache. #}
{% macro place_block(number, parts) %}
  const uint block = {{ number }} % (BLOCKS_M * BLOCKS_N);
  const index batch = {{ number }} / (BLOCKS_M * BLOCKS_N) % BATCHES;
  const index part = {{ number ~ " / (BLOCKS_M * BLOCKS_N * BATCHES)" if parts > 1 else 0 }};
  const uint band = block / (BAND * BLOCKS_N) * BAND, in_band = block % (BAND * BLOCKS_N);
  /* Two divisions by constants cost less than one by a variable. */
  const uint last_rows = (BLOCKS_M - 1) % BAND + 1, across = band + BAND > BLOCKS_M ? in_band / last_rows : in_band / BAND;
  const index first_m = (index)(band + in_band - across * MIN(BAND, BLOCKS_M - band)) * BLOCK_M;
  const index first_n = (index)across * BLOCK_N;
{% endmacro %}
