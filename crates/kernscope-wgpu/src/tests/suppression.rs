//! Non-max suppression.

use kernscope_graph::{Op, ops};
use kernscope_tensor::{DType, HostTensor};

use super::harness::{check, gpu};
use super::tensors::TestStorage;

/// Whole coordinates make many ratios equal the threshold. The longest row takes several dispatches.
#[test]
fn crowds_of_boxes() {
    for (count, limit, field) in [
        (0, 2, 9),
        (5, 9, 3),
        (300, 7, 20),
        (300, 300, 20),
        (3000, 3000, 150),
    ] {
        let mut random = fastrand::Rng::with_seed(1);
        let mut corners = || {
            let [y, x, height, width] = [field, field, 9, 9].map(|end| f32::from(random.u8(..end)));
            [y, x, y + height, x + width]
        };
        let boxes: Vec<_> = (0..2 * count).flat_map(|_| corners()).collect();
        let number = |random: &mut fastrand::Rng| random.i64(-2..count as i64 + 2).into();
        let inputs = [
            HostTensor::new(&boxes, [2, count, 4]).unwrap().into(),
            TestStorage::dense(1).tensor_of(DType::I32, &[2, 2, count + 1], number),
            HostTensor::new(&[0.25_f32], []).unwrap().into(),
        ];
        check(
            gpu(true),
            Op::NonMaxSuppression(ops::NonMaxSuppression { limit }),
            &inputs,
        );
    }
}
