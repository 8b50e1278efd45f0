//! Changes a model in ways that get past the decoder: sizes, types, attributes, operators and wiring.

use fastrand::Rng;

use crate::message::Field;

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

fn change(model: &mut Field, donor: &Field, rng: &mut Rng) -> Option<()> {
    // Most other changes only break a name, and end in the importer's first checks.
    let wants_value = rng.u8(..4) > 0;
    let mut fields = model.descendants();
    fields.retain(|(_, field)| !wants_value || is_value(field));
    let (path, old) = rng
        .choice(fields)
        .map(|(path, field)| (path, field.clone()))?;

    let mut alike = donor.descendants();
    alike.retain(|(other, _)| *other == path);
    let new = match (rng.u8(..4), rng.choice(alike)) {
        _ if wants_value => vec![other_value(&old, rng)],
        (0, _) => Vec::new(),
        (1, Some((_, given))) => vec![old.clone(), given.clone()],
        (_, Some((_, given))) => vec![given.clone()],
        _ => vec![old.clone(); 2],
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
    Some(())
}

/// A number, or the elements of a small tensor.
fn is_value(field: &Field) -> bool {
    match field {
        Field::Bytes(bytes) => bytes.len() % 4 == 0 && bytes.len() <= 256 && bytes.contains(&0),
        other => !matches!(other, Field::Message(_)),
    }
}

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
            let element = if bytes.len() % 8 == 0 && rng.bool() {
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
