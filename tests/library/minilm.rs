//! A real model, from end to end, against ONNX Runtime.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use kernscope::{
    DType, Device, ErrorKind, Fate, GpuOptions, HostTensor, Model, ModelOptions, Precision, Result,
    Tensor, Tolerance, npy,
};

use crate::harness::{Application, assert_error, gpu, gpu_with, on_both};

const OUTPUT: &str = "last_hidden_state";
const AS_ONNX_RUNTIME: Tolerance = Tolerance {
    absolute: 1e-4,
    relative: 0.0,
};

#[derive(Clone)]
struct Case {
    inputs: Vec<(String, HostTensor)>,
    expected: HostTensor,
}

/// Fewest tokens first.
static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let files = fs::read_dir(folder()).expect("`cargo xtask fixtures` makes the fixtures");
    let paths = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension() == Some("npz".as_ref()));
    let mut cases: Vec<_> = paths.map(|path| Case::read(&path)).collect();
    assert!(
        !cases.is_empty(),
        "there is no case in {}",
        folder().display()
    );
    cases.sort_by_key(|case| case.expected.shape().elements());
    cases
});

fn folder() -> PathBuf {
    crate::harness::fixtures().join("minilm")
}

/// Each shared device's model, whose weights and plans all the tests use.
fn model(device: &Device) -> &'static Model {
    static MODELS: [OnceLock<Model>; 2] = [OnceLock::new(), OnceLock::new()];
    let load = || Model::load(device, folder().join("model.onnx")).unwrap();
    MODELS[usize::from(device.is_gpu())].get_or_init(load)
}

/// A batch with padding, and enough tokens that kernels outweigh the host's work.
fn typical() -> &'static Case {
    &CASES[CASES.len() / 2]
}

impl Case {
    fn read(path: &Path) -> Self {
        let mut inputs = npy::read_archive(File::open(path).unwrap()).unwrap();
        let output = inputs.iter().position(|(name, _)| name == OUTPUT).unwrap();
        Self {
            expected: inputs.remove(output).1,
            inputs,
        }
    }

    fn with_token(&self, token: i64) -> Result<Self> {
        let mut case = self.clone();
        let (_, ids) = case
            .inputs
            .iter_mut()
            .find(|(name, _)| name == "input_ids")
            .unwrap();
        *ids = HostTensor::new(&vec![token; ids.shape().elements()], ids.shape())?;
        Ok(case)
    }

    fn with_inputs<T>(
        &self,
        device: &Device,
        work: impl FnOnce(&[(&str, &Tensor)]) -> Result<T>,
    ) -> Result<T> {
        let tensors = self
            .inputs
            .iter()
            .map(|(_, value)| device.upload(value))
            .collect::<Result<Vec<_>>>()?;
        work(
            &self
                .inputs
                .iter()
                .map(|(name, _)| &**name)
                .zip(&tensors)
                .collect::<Vec<_>>(),
        )
    }

    fn run(&self, device: &Device, model: &Model) -> Result<HostTensor> {
        self.with_inputs(device, |inputs| model.run(inputs)?[0].to_host())
    }

    fn check(&self, device: &Device) -> Result<()> {
        AS_ONNX_RUNTIME
            .check(&self.run(device, model(device))?, &self.expected)
            .map(drop)
    }
}

#[test]
fn every_case_matches_onnx_runtime() {
    on_both(|device| CASES.iter().try_for_each(|case| case.check(device)));
}

#[test]
fn a_run_has_at_most_60_kernels_and_accounts_for_every_node() {
    let heavy_nodes = fs::read_to_string(folder().join("nodes.txt")).unwrap();
    assert_eq!(heavy_nodes.lines().count(), 48 + 6 + 6);
    on_both(|device| {
        let (_, profile) = device.profile(|| typical().run(device, model(device)))?;
        assert!(profile.kernels.len() <= 60, "{profile}");
        let has = |step: usize, node: &str| {
            profile.kernels[step]
                .kernel
                .nodes
                .iter()
                .any(|own| own == node)
        };
        for node in heavy_nodes.lines() {
            assert!(
                (0..profile.kernels.len()).any(|step| has(step, node)),
                "{node} is in no kernel"
            );
        }

        let nodes = typical().with_inputs(device, |inputs| model(device).source_nodes(inputs))?;
        assert_eq!(nodes.len(), 637);
        for node in nodes {
            let steps: Vec<_> = (0..profile.kernels.len())
                .filter(|&step| has(step, &node.name))
                .collect();
            match node.fate {
                Fate::Ran(claimed) => assert_eq!(claimed, steps, "{}", node.name),
                fate => assert!(
                    steps.is_empty(),
                    "{} is {fate:?}, but is in {steps:?}",
                    node.name
                ),
            }
            assert!(
                node.op != "Shape" || steps.is_empty(),
                "{} was not folded",
                node.name
            );
        }
        Ok(())
    });
}

#[test]
fn kernel_times_add_up_to_the_run() -> Result<()> {
    // A device of its own, so that no other test's work is in the queue.
    let device = Device::gpu()?;
    let is_software = Device::adapters()[0].kind == "software";
    let model = Model::load(&device, folder().join("model.onnx"))?;
    typical().run(&device, &model)?;
    // Other tests compete for the cores, and can only lower the share.
    let mut best_share = 0.0_f64;
    for _ in 0..3 {
        let (_, times) = device.time(|| typical().run(&device, &model))?;
        best_share = best_share.max(times.kernel.gpu().unwrap().div_duration_f64(times.wall));
    }
    // A real GPU outruns the host, so there the kernels are any part of the run.
    let least = if is_software { 0.8 } else { 0.0 };
    assert!(
        least < best_share && best_share <= 1.0,
        "the kernels take {best_share} of the run"
    );
    Ok(())
}

#[test]
fn half_precision_is_close_but_not_the_same() {
    on_both(|device| {
        let options = ModelOptions::new().precision(Precision::F16);
        let model = Model::load_with(device, folder().join("model.onnx"), &options)?;
        let (output, profile) = device.profile(|| typical().run(device, &model))?;
        // f16 rounds to 5e-4 of a value, outputs reach about 6, and the error of six layers adds up.
        let error = Tolerance {
            absolute: 1e-2,
            relative: 0.0,
        }
        .check(&output, &typical().expected)?;
        assert!(
            error > AS_ONNX_RUNTIME.absolute,
            "an error of {error} means that nothing was rounded"
        );
        for matmul in profile
            .kernels
            .iter()
            .filter(|record| ["MatMul", "Attention"].contains(&&*record.kernel.op))
        {
            assert!(
                matmul.kernel.inputs[..2]
                    .iter()
                    .all(|input| input.dtype == "f16"),
                "{matmul:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_token_out_of_range_is_an_error_that_names_the_node() {
    on_both(|device| {
        let case = CASES[0].with_token(30_522)?;
        let parts = [
            "node '/embeddings/word_embeddings/Gather' (Gather)",
            "index 30522 is out of range",
        ];
        assert_error(case.run(device, model(device)), ErrorKind::Invalid, &parts);
        CASES[0].check(device)
    });
}

#[test]
fn eight_threads_share_one_model_and_only_the_one_at_fault_gets_errors() {
    on_both(|device| {
        let fail = || {
            assert_error(
                CASES[0].with_token(30_522)?.run(device, model(device)),
                ErrorKind::Invalid,
                &["out of range"],
            );
            assert_error(
                device.ones(DType::F32, [1])?.broadcast_to([1 << 39])?.exp(),
                ErrorKind::OutOfMemory,
                &[],
            );
            Ok(())
        };
        std::thread::scope(|scope| {
            let cases = CASES.iter().take(2).cycle().take(7);
            let threads: Vec<_> = cases
                .map(|case| scope.spawn(|| case.check(device)))
                .collect();
            (0..3).try_for_each(|_| -> Result<()> { fail() })?;
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn it_runs_within_the_default_limits_and_with_weights_past_a_binding() -> Result<()> {
    // The embedding table has 45 MiB, and each layer has two matrices of 2.25 MiB.
    for device in [
        gpu_with(&GpuOptions::new().portable(true)),
        Application::with_bindings_of(2 << 20).kernscope(),
    ] {
        let model = Model::load(&device, folder().join("model.onnx"))?;
        let (output, profile) = device.profile(|| CASES[1].run(&device, &model))?;
        AS_ONNX_RUNTIME.check(&output, &CASES[1].expected)?;
        // The mask comes as 64-bit integers, which these devices lack.
        let on_host = Vec::from_iter(
            profile
                .kernels
                .iter()
                .filter_map(|record| record.kernel.on_host.as_ref()),
        );
        assert!(on_host.is_empty(), "{on_host:?}");
    }
    Ok(())
}

#[test]
fn inputs_from_another_device_are_refused() {
    let model = model(gpu());
    assert_error(
        CASES[0].run(&Device::cpu(), model),
        ErrorKind::Invalid,
        &["belongs to another device"],
    );
}
