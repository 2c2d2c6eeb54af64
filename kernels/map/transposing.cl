{# Transposes a tile in registers, on its way to the epilogue. #}
{% from "include/walk.cl" import walk %}
{% include "include/frame.cl" %}
{% macro at(down, across) %}
{% for var in coordinates %}
{{ "row + %d" % down if var == row else "column + %d" % across if var == column else var.name }}{{ ", " if not loop.last }}
{%- endfor %}
{% endmacro %}
KERNEL {
{% call walk(axes, tile.tiles_per_item) %}
  const index row = {{ row.name }} + down, column = {{ column.name }} + across;
  if (row < {{ row.size }} && column < {{ column.size }}) {
{% for kind in kinds %}
{% set operand = loop.index0 %}
{% for across in range(tile.columns) %}
    const {{ vector(kind, tile.rows) }} v{{ operand }}_{{ across }} = read{{ operand }}(TENSORS, {{ at(0, across) }});
{% endfor %}
{% endfor %}
{% for down in range(tile.rows) %}
    finish(TENSORS, {{ at(down, 0) }}
{%- for kind in kinds %}
{% set operand = loop.index0 %}
, ({{ vector(kind, tile.columns) }})(
{%- for across in range(tile.columns) %}{{ lane("v%d_%d" % (operand, across), down, tile.rows) }}{{ ", " if not loop.last }}{% endfor %})
{%- endfor %});
{% endfor %}
  }
{% endcall %}
}
