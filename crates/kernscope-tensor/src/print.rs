//! Prints tensors as NumPy does: nested brackets, aligned columns, and the middle of large ones left out.

use std::fmt;

use crate::{DType, HostTensor, Layout};

/// A tensor with more elements than this shows only the ends of each axis.
const PRINT_WHOLE_UP_TO: usize = 1000;
/// How many entries are shown at each end of a shortened axis.
const EDGE: usize = 3;
/// If there are so many axes that their ends are still more entries than this, the tensor is shown flat.
const MAX_SHOWN: usize = 10_000;

impl fmt::Display for HostTensor {
    /// Prints the type and the values. A precision, as in `{:.2}`, applies to floats.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shape().elements() == 0 {
            return write!(f, "{}\n[]", self.ty());
        }
        let mut pieces = Vec::new();
        let shown: usize = self
            .shape()
            .iter()
            .map(|&size| size.min(2 * EDGE))
            .product();
        let flat = self
            .view(&Layout::contiguous([self.shape().elements()]))
            .ok()
            .filter(|_| shown > MAX_SHOWN);
        lay_out(
            flat.as_ref().unwrap_or(self),
            0,
            0,
            f.precision(),
            &mut pieces,
        );
        let width = pieces
            .iter()
            .map(|piece| piece.value.len())
            .max()
            .unwrap_or(0);
        writeln!(f, "{}", self.ty())?;
        pieces
            .iter()
            .try_for_each(|piece| match piece.value.as_str() {
                "" => f.write_str(&piece.punctuation),
                value => write!(f, "{value:>width$}"),
            })
    }
}

impl fmt::Debug for HostTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A value, which is padded to the width of the widest, or else the punctuation between values.
#[derive(Default)]
struct Piece {
    value: String,
    punctuation: String,
}

fn lay_out(
    tensor: &HostTensor,
    axis: usize,
    index: usize,
    precision: Option<usize>,
    out: &mut Vec<Piece>,
) {
    let punctuation = |text: &str| Piece {
        punctuation: text.to_owned(),
        ..Piece::default()
    };
    let shape = tensor.shape();
    let Some(&size) = shape.get(axis) else {
        let value = tensor
            .get(index)
            .map(|value| match (tensor.dtype(), precision) {
                (DType::Bool, _) => value.is_true().to_string(),
                (_, Some(precision)) => format!("{value:.precision$}"),
                (_, None) => value.to_string(),
            });
        return out.push(Piece {
            value: value.unwrap_or_default(),
            ..Piece::default()
        });
    };
    let separator = match shape.rank() - axis - 1 {
        0 => ", ".to_owned(),
        inner => format!(",{}{}", "\n".repeat(inner.min(2)), " ".repeat(axis + 1)),
    };
    let shorten = shape.elements() > PRINT_WHOLE_UP_TO && size > 2 * EDGE;
    let (head, tail) = if shorten {
        (EDGE, size - EDGE)
    } else {
        (size, size)
    };
    out.push(punctuation("["));
    for step in (0..head).chain(tail..size) {
        if step > 0 {
            out.push(punctuation(&separator));
        }
        if step == tail {
            out.push(punctuation(&format!("...{separator}")));
        }
        lay_out(tensor, axis + 1, index * size + step, precision, out);
    }
    out.push(punctuation("]"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_and_precision_applies() {
        let matrix = HostTensor::new(&[1.0_f32, -2.5, 0.1, f32::NAN], [2, 2]).unwrap();
        assert_eq!(
            matrix.to_string(),
            "f32[2, 2]\n[[ 1.0, -2.5],\n [ 0.1,  NaN]]"
        );
        assert_eq!(
            format!("{matrix:.2}"),
            "f32[2, 2]\n[[ 1.00, -2.50],\n [ 0.10,   NaN]]"
        );
        assert_eq!(
            HostTensor::new(&[true], []).unwrap().to_string(),
            "bool[]\ntrue"
        );
    }

    #[test]
    fn a_large_tensor_shows_its_ends() {
        let ramp = HostTensor::new(&(0..2000).collect::<Vec<i32>>(), [2000]).unwrap();
        assert_eq!(
            ramp.to_string(),
            "i32[2000]\n[   0,    1,    2, ..., 1997, 1998, 1999]"
        );
        let cube = HostTensor::new(&[7_u8; 1 << 14], [2; 14]).unwrap();
        assert!(cube.to_string().ends_with("2, 2]\n[7, 7, 7, ..., 7, 7, 7]"));
    }
}
