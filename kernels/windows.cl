{% from "walk.cl" import walk %}
{% include "frame.cl" %}
typedef {{ vector(kind, tile.lanes) }} vec;
#define AS_VEC as_{{ vector(kind, tile.lanes) }}
#define AS_SUM as_{{ vector(outer_kind, tile.lanes) }}

INLINE vec fold(vec sum, vec value{{ ", vec factor" if weighted }}) { return {{ fold }}; }

{# One tile of results. Each pixel is loaded once, for all the windows that hold it. #}
{% for reader in readers %}
INLINE void tile_of_{{ reader }}(PARAMETERS, index image, index row, index column, index channel) {
{% for down in range(tile.rows) %}
  vec {% for across in range(tile.columns) %}sum{{ down }}_{{ across }} = {{ identity }}{{ ";" if loop.last else ", " }}{% endfor %}

{% endfor %}
  for (index tap_y = 0; tap_y < {{ down.taps }}; tap_y += {{ unrolled[0] }})
  for (index tap_x = 0; tap_x < {{ across.taps }}; tap_x += {{ unrolled[1] }}) {
    const index y = row * {{ down.stride }} + tap_y * {{ down.dilation }}, shift = tap_x * {{ across.dilation }};
{% for y in range(unrolled[0] if weighted else 0) %}
{% for x in range(unrolled[1]) %}
    const vec weight{{ y }}_{{ x }} = AS_VEC(weight(TENSORS, tap_y + {{ y }}, tap_x + {{ x }}, channel, column));
{% endfor %}
{% endfor %}
    vec value;
{% for y, rows in reads_down.items() %}
{% for x, columns in reads_across.items() %}
    value = AS_VEC({{ reader }}(TENSORS, image, y + {{ y }}, column, shift + {{ x }}, channel));
{% for down, tap_y in rows %}
{% for across, tap_x in columns %}
    sum{{ down }}_{{ across }} = fold(sum{{ down }}_{{ across }}, value{{ ", weight%d_%d" % (tap_y, tap_x) if weighted }});
{% endfor %}
{% endfor %}
{% endfor %}
{% endfor %}
  }
{% for down in range(tile.rows) %}
{% for across in range(tile.columns) %}
  finish(TENSORS, image, row + {{ down }}, column + {{ across * column_step }}, channel, AS_SUM(sum{{ down }}_{{ across }}));
{% endfor %}
{% endfor %}
}

{% endfor %}
KERNEL {
{% call walk(axes, tile.tiles_per_item) %}
{% if readers | length > 1 %}
  if ({{ is_inside }})
    tile_of_pixels(TENSORS, image, row, column, channel);
  else
    tile_of_padded(TENSORS, image, row, column, channel);
{% else %}
  tile_of_padded(TENSORS, image, row, column, channel);
{% endif %}
{% endcall %}
}
