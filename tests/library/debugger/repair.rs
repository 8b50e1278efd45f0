//! Repairs through the library. `tests/runtimes/` runs repaired files in other runtimes.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kernscope::{
    DType, DebugOptions, Device, ErrorKind, HostTensor, Model, ModelOptions, Precision, Reference,
    RepairOptions, Result, SearchProgress, Tolerance,
};

use super::{Loaded, load, load_with};
use crate::harness::onnx::Graph;
use crate::harness::{assert_error, on_both};

fn norm(x: &'static str) -> Graph {
    let nodes = [
        "square = Mul x x",
        "sum = ReduceSum square",
        "root = Sqrt sum",
        "y = Div x root",
    ];
    Graph::new(&[x], &[], &nodes)
}

#[test]
fn a_broken_file_and_one_in_f32_both_give_a_file_that_needs_no_option() {
    let narrowing = ModelOptions::new().precision(Precision::F16);
    let sources = [
        (norm("x f16[2] 600 -800"), ModelOptions::new().keep("sum")),
        (norm("x f32[2] 600 -800"), narrowing),
    ];
    on_both(|device| {
        for (graph, options) in &sources {
            let Loaded { model, inputs } = load_with(device, graph, options)?;
            let repair = model.repair(&inputs, &RepairOptions::new())?;
            assert_eq!(repair.keep_f32, ["square", "root"]);
            assert_eq!((repair.f16_nodes, repair.f32_nodes), (1, 3));
            let dtype = inputs[0].1.dtype();
            assert_eq!(repair.before.error > repair.tolerance, dtype == DType::F16);
            assert!(repair.after.error < 1e-3, "{repair}");

            let contents = repair.to_bytes()?;
            assert_eq!(contents.len() as u64, repair.after.bytes);
            let model = Model::from_bytes(device, contents, &ModelOptions::new())?;
            let repaired = Loaded { model, inputs };
            assert!(repaired.compare(&Reference::F32)?.passed());
            let expected = HostTensor::new(&[0.6_f32, -0.8], [2])?.cast(dtype)?;
            let close = Tolerance {
                absolute: 1e-3,
                relative: 0.0,
            };
            close.check(&repaired.run()?[0].1, &expected)?;
        }
        Ok(())
    });
}

#[test]
fn the_progress_callback_can_cancel_a_search_in_any_trial() -> Result<()> {
    let Loaded { model, inputs } = load(&Device::cpu(), &norm("x f16[2] 600 -800"))?;
    let trials = Arc::new(AtomicUsize::new(0));
    let stop_in = |last: usize| {
        let trials = trials.clone();
        move |progress: &SearchProgress| {
            trials.store(progress.trial, Ordering::Relaxed);
            if progress.trial == last {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
    };
    let repair = |last| {
        let options = RepairOptions::new().on_progress(stop_in(last));
        model.repair(&inputs, &options).map(drop)
    };
    let compare = |last| {
        let options = DebugOptions::new().on_progress(stop_in(last));
        model.compare(&inputs, &Reference::F32, &options).map(drop)
    };
    for search in [&repair as &dyn Fn(usize) -> Result<()>, &compare] {
        search(usize::MAX)?;
        let count = trials.load(Ordering::Relaxed);
        assert!(count > 1);
        for last in 1..=count {
            assert_error(search(last), ErrorKind::Interrupted, &["cancelled"]);
        }
    }
    Ok(())
}

#[test]
fn what_cannot_be_repaired_says_why() -> Result<()> {
    let cases = [
        ("x f32[2] 6 8", 0.01, "give --precision f16"),
        (
            "x f16[2] 0 0",
            0.01,
            "'y' is not finite even with every node in f32",
        ),
        ("x f16[2] 6 8", f64::NAN, "must be between 0 and 1"),
    ];
    for (x, tolerance, cause) in cases {
        let Loaded { model, inputs } = load(&Device::cpu(), &norm(x))?;
        let result = model.repair(&inputs, &RepairOptions::new().tolerance(tolerance));
        assert_error(result, ErrorKind::Invalid, &[cause]);
    }
    Ok(())
}

#[test]
fn saving_replaces_any_file_but_the_original() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let graph = norm("x f16[2] 600 -800");
    let original = folder.path().join("model.onnx");
    let fixed = folder.path().join("fixed.onnx");
    std::fs::write(&original, graph.file())?;
    std::fs::write(&fixed, "an earlier repair")?;

    let device = Device::cpu();
    let inputs = load(&device, &graph)?.inputs;
    let repair = Model::load(&device, &original)?.repair(&inputs, &RepairOptions::new())?;
    let refused = repair.save(folder.path().join("./model.onnx"));
    assert_error(refused, ErrorKind::Invalid, &["a file of the model itself"]);
    assert_error(
        repair.save(&folder),
        ErrorKind::Invalid,
        &["not a regular file"],
    );
    repair.save(&fixed)?;
    assert_eq!(std::fs::read(original)?, graph.file());
    assert_eq!(std::fs::read(fixed)?, repair.to_bytes()?);
    assert_eq!(std::fs::read_dir(&folder)?.count(), 2);
    Ok(())
}
