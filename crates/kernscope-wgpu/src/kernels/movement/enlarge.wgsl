// Blends the pixels of `[plane, row, column]` into an image with more rows.
//
// Neighbouring rows of the result blend the same rows of the input. So a thread goes down a strip that is one vec4 wide,
// in PLANES planes at once. It holds the rows that it has resampled along their columns, and loads only the new ones.
//
// Expects: `load_x(plane, row, column, 0)`, `store_y(plane, row, column, vec4)`, the type Element, PLANES, the tables and
// TAPS as `resample.wgsl` has them, and `params.{threads, planes, rows_per_thread}`.

{% set row_taps, column_taps, planes = range(TAPS[0]), range(TAPS[1]), range(PLANES) -%}
// No row has this number.
const NO_ROW = ~0u;

// Where the four columns of the strip come from.
struct ColumnTaps {
    entries: array<vec4u, {{TAPS[1]}}>,
    weights: array<vec4<Element>, {{TAPS[1]}}>,
}

// A row of the input, resampled along its columns.
struct HeldRow {
    row: u32,
    vectors: array<vec4<Element>, PLANES>,
}

fn column_taps_of(first_column: u32) -> ColumnTaps {
    var taps: ColumnTaps;
    {% for at in range(4) -%}
    let column{{at}} = min(first_column + {{at}}u, params.new_length1 - 1u);
    {% for tap in column_taps -%}
    taps.entries[{{tap}}][{{at}}] = u32(clamp(load_index1({{tap}}u, column{{at}}), 0, i32(params.length1) - 1));
    taps.weights[{{tap}}][{{at}}] = load_weight1({{tap}}u, column{{at}});
    {% endfor %}{% endfor -%}
    return taps;
}

fn load_columns(plane: u32, row: u32, columns: vec4u) -> vec4<Element> {
    return vec4({% for at in range(4) %}load_x(plane, row, columns[{{at}}], 0u), {% endfor %});
}

fn resample_row(taps: ColumnTaps, first_plane: u32, row: u32) -> HeldRow {
    var held: HeldRow;
    held.row = row;
    {% for plane in planes -%}
    let plane{{plane}} = min(first_plane + {{plane}}u, params.planes - 1u);
    held.vectors[{{plane}}] = {% for tap in column_taps %}{{" + " if tap > 0 else ""}}taps.weights[{{tap}}] * load_columns(plane{{plane}}, row, taps.entries[{{tap}}]){% endfor %};
    {% endfor -%}
    return held;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let across = (params.new_length1 + 3u) / 4u;
    let down = (params.new_length0 + params.rows_per_thread - 1u) / params.rows_per_thread;
    let column = item % across * 4u;
    let first_row = item / across % down * params.rows_per_thread;
    let first_plane = item / across / down * PLANES;
    let taps = column_taps_of(column);

    {% for tap in row_taps -%}
    var held{{tap}} = HeldRow(NO_ROW, array<vec4<Element>, PLANES>());
    {% endfor -%}
    for (var row = first_row; row < min(first_row + params.rows_per_thread, params.new_length0); row++) {
        {% for tap in row_taps -%}
        let entry{{tap}} = u32(clamp(load_index0({{tap}}u, row), 0, i32(params.length0) - 1));
        let weight{{tap}} = load_weight0({{tap}}u, row);
        {% endfor %}{% for tap in row_taps -%}
        {% if not loop.last -%}
        if entry{{tap}} == held{{tap + 1}}.row { held{{tap}} = held{{tap + 1}}; }
        {% endif -%}
        if entry{{tap}} != held{{tap}}.row { held{{tap}} = resample_row(taps, first_plane, entry{{tap}}); }
        {% endfor %}{% for plane in planes -%}
        if first_plane + {{plane}}u < params.planes {
            let blend = {% for tap in row_taps %}{{" + " if tap > 0 else ""}}weight{{tap}} * held{{tap}}.vectors[{{plane}}]{% endfor %};
            store_y(first_plane + {{plane}}u, row, column, blend);
        }
        {% endfor %}
    }
}
