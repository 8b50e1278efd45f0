//! Changes a model in ways that get past the decoder: sizes, types, attributes, operators and wiring.

use fastrand::Rng;

use crate::message::Field;

/// Integers at the edges of what sizes, axes and types allow. Zero is listed twice, to be drawn more often.
const EDGES: [i64; 12] = [
    0,
    0,
    1,
    -1,
    -2,
    1 << 16,
    1 << 28,
    1 << 31,
    1 << 39,
    -1 << 31,
    i64::MAX,
    i64::MIN,
];
const FLOATS: [f32; 8] = [0.0, -1.0, 0.5, 1e-30, 1e9, 1e30, f32::INFINITY, f32::NAN];

/// Changes one to three things. Some of the new parts come from `donor`.
pub(crate) fn mutate(model: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut model = Field::parse(model);
    let donor = Field::parse(donor);
    for _ in 0..rng.usize(1..=3) {
        change(&mut model, &donor, rng);
    }
    model.encode()
}

/// Changes, removes, replaces or repeats one field.
fn change(model: &mut Field, donor: &Field, rng: &mut Rng) {
    // Values are preferred, since most other changes only break a name and end in the importer's first checks.
    let wants_value = rng.u8(..4) > 0;
    let mut fields = model.descendants();
    if wants_value {
        fields.retain(|(_, field)| is_value(field));
    }
    let Some((path, old)) = rng.choice(fields) else {
        return;
    };
    let old = old.clone();

    let mut counterparts = donor.descendants();
    counterparts.retain(|(other_path, _)| *other_path == path);
    let kind_of_change = rng.u8(..4);
    let donated = rng.choice(counterparts).map(|(_, field)| field.clone());
    let new = if wants_value {
        vec![other_value(&old, rng)]
    } else {
        match (kind_of_change, donated) {
            (0, _) => Vec::new(),
            (1, Some(donated)) => vec![old.clone(), donated],
            (_, Some(donated)) => vec![donated],
            (_, None) => vec![old.clone(); 2],
        }
    };
    // Changing all that are equal keeps sizes and types in agreement, so the model gets further.
    let everywhere = rng.bool();
    let mut edit = |field| {
        if field == old && (everywhere || rng.bool()) {
            new.clone()
        } else {
            vec![field]
        }
    };
    model.replace(&path, &mut edit);
}

/// A number, or the elements of a small tensor.
fn is_value(field: &Field) -> bool {
    match field {
        Field::Bytes(bytes) => bytes.len() % 4 == 0 && bytes.len() <= 256 && bytes.contains(&0),
        other => !matches!(other, Field::Message(_)),
    }
}

/// Another number, or the same bytes with one element changed.
fn other_value(old: &Field, rng: &mut Rng) -> Field {
    let integer = if rng.bool() {
        EDGES[rng.usize(..EDGES.len())]
    } else {
        rng.i64(-3..=17)
    };
    let float = FLOATS[rng.usize(..FLOATS.len())].to_le_bytes();
    match old {
        Field::Number(_) => Field::Number(integer.cast_unsigned()),
        Field::Float(_) => Field::Float(float),
        _ => {
            let mut bytes = old.encode();
            let integer = integer.to_le_bytes();
            let element = if bytes.len().is_multiple_of(8) && rng.bool() {
                &integer[..]
            } else {
                &float
            };
            let start = rng.usize(..bytes.len() / element.len()) * element.len();
            bytes[start..][..element.len()].copy_from_slice(element);
            Field::Bytes(bytes)
        }
    }
}
