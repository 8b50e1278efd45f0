//! The tuner on a device.

use std::path::Path;
use std::sync::Arc;

use kernscope_graph::{Expr, Function, Op, ops};
use kernscope_registry::{Call, Choice, Input};
use kernscope_tensor::{DType, TensorType};
use parking_lot::Mutex;

use crate::codegen::Candidate;
use crate::kernels::movement::bitcast;
use crate::{Gpu, GpuOptions, Tuned, Tuning};

/// A device that tunes, and what it has reported.
fn tuning_into(folder: &Path) -> (Arc<Gpu>, Arc<Mutex<Vec<Tuned>>>) {
    let reports = Arc::<Mutex<Vec<Tuned>>>::default();
    let sink = reports.clone();
    let tuning = Tuning::new()
        .cache(folder)
        .progress(move |tuned| sink.lock().push(tuned.clone()));
    (Gpu::open(&GpuOptions::new().tune(tuning)).unwrap(), reports)
}

fn call(op: Op, shapes: &[[usize; 2]]) -> Call {
    let input = |shape: &[usize; 2]| Input::dense(&TensorType::new(DType::F32, *shape));
    Call::new(op, shapes.iter().map(input).collect()).unwrap()
}

#[test]
fn a_call_is_tuned_once_for_each_cache() {
    let folder = tempfile::tempdir().unwrap();
    let matmul = call(
        Op::MatMul(ops::MatMul)
            .with_epilogue(Expr::unary(Function::Neg))
            .unwrap(),
        &[[40, 96], [96, 40]],
    );
    for expected in [1, 0] {
        let (gpu, reports) = tuning_into(folder.path());
        assert!(matches!(
            gpu.registry().select(&matmul).unwrap(),
            Choice::Accepted(_)
        ));
        let reports = reports.lock();
        assert_eq!(reports.len(), expected);
        assert!(
            reports
                .iter()
                .all(|tuned| tuned.timed > 1 && tuned.rejected.is_empty()),
            "{reports:?}"
        );
    }
}

#[test]
fn a_wrong_candidate_is_rejected_and_a_cache_that_cannot_be_written_is_reported() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let (gpu, reports) = tuning_into(not_a_folder.path());
    // The second candidate copies only half of the elements.
    let whole = call(Op::Bitcast(ops::Bitcast { dtype: DType::I32 }), &[[8, 64]]);
    let half = call(Op::Bitcast(ops::Bitcast { dtype: DType::I32 }), &[[4, 64]]);
    let candidate = |name: &str, call| Candidate {
        name: name.to_owned(),
        plan: bitcast(gpu.capabilities(), call).unwrap(),
    };
    let candidates = vec![candidate("whole", &whole), candidate("half", &half)];
    gpu.built_ins
        .tuner
        .as_ref()
        .unwrap()
        .choose(&gpu.executor, "bitcast", &whole, candidates)
        .unwrap();
    let line = reports.lock()[0].to_string();
    assert!(
        line.contains(": whole, the best of 1") && line.contains("rejected half: 256 elements"),
        "{line}"
    );
    assert!(line.contains("not saved: "), "{line}");
}
