//! The draw of a token.

use kernscope_graph::ops;
use kernscope_tensor::{DType, HostTensor};

use super::harness::{check, gpu};
use super::tensors::TestStorage;

#[derive(Clone, Copy, Debug)]
struct DrawCase {
    temperature: f32,
    top_k: Option<u32>,
    top_p: Option<f32>,
    min_p: f32,
    /// Whether the scores have only a few distinct values.
    has_ties: bool,
}

const UNCUT: DrawCase = DrawCase {
    temperature: 0.7,
    top_k: None,
    top_p: None,
    min_p: 0.0,
    has_ties: false,
};

impl DrawCase {
    /// About one row in twenty has NaN or `+inf`.
    fn check(self, portable: bool, dtype: DType, [rows, length]: [usize; 2]) {
        let score = |random: &mut fastrand::Rng| match random.usize(..40 * length) {
            0 => f64::INFINITY.into(),
            1 => f64::NAN.into(),
            chance if chance % 10 == 0 => f64::NEG_INFINITY.into(),
            _ if self.has_ties => f64::from(random.i8(-3..4)).into(),
            _ => (40.0 * random.f64() - 20.0).into(),
        };
        let key = |random: &mut fastrand::Rng| random.u32(..).into();
        let scaling = [self.temperature, self.min_p.ln().max(f32::MIN)];
        let mut inputs = vec![
            TestStorage::dense(1).tensor_of(dtype, &[rows, length], score),
            TestStorage::dense(2).tensor_of(DType::U32, &[rows, 2], key),
            HostTensor::new(&scaling, [2]).unwrap().into(),
        ];
        if let Some(count) = self.top_k {
            inputs.push(HostTensor::new(&[count], []).unwrap().into());
        }
        if let Some(share) = self.top_p {
            inputs.push(HostTensor::new(&[share], []).unwrap().into());
        }
        let op = ops::Draw {
            top_k: self.top_k.is_some(),
            top_p: self.top_p.is_some(),
        };
        check(gpu(portable), op.into(), &inputs);
    }
}

/// With many rows and few survivors, a cutoff that is off by one changes some winner.
#[test]
fn top_k_and_top_p_cut_where_a_sort_does() {
    let limits = [(3, 0.99), (2000, 0.003), (7, 0.61), (1, 0.0), (40, 0.83)];
    for (top_k, top_p) in limits {
        for (has_ties, temperature) in [(false, 30.0), (false, 0.01), (true, 0.7)] {
            let case = DrawCase {
                temperature,
                top_k: Some(top_k),
                top_p: Some(top_p),
                has_ties,
                ..UNCUT
            };
            case.check(true, DType::F32, [30, 13]);
            case.check(false, DType::F16, [8, 1100]);
        }
    }
}

#[test]
fn min_p_cuts_alone_and_a_row_may_be_one_hidden_score() {
    for min_p in [0.0, 0.3] {
        DrawCase { min_p, ..UNCUT }.check(true, DType::F32, [30, 13]);
    }
    UNCUT.check(true, DType::F32, [40, 1]);
}

#[test]
fn the_longest_rows_give_each_workgroup_several_parts() {
    let case = DrawCase {
        top_p: Some(0.9),
        ..UNCUT
    };
    case.check(false, DType::F16, [2, 270_004]);
}
