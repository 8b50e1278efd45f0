//! Assertions on tensors, errors and profiles.

use std::fmt::Debug;

use kernscope::{DType, Device, ErrorKind, HostTensor, Profile, Result, Tensor, Tolerance};

/// Checks a tensor of any type against values that were worked out without the library.
#[track_caller]
pub(crate) fn assert_values(actual: &Tensor, shape: &[usize], expected: &[f64]) {
    let values = actual.to_host().unwrap().cast(DType::F64).unwrap();
    let checked = Tolerance {
        absolute: 1e-6,
        relative: 1e-5,
    }
    .check(&values, &HostTensor::new(expected, shape).unwrap());
    assert_eq!(checked.err(), None, "of {values} from {}", actual.ty());
}

/// Checks a function of these inputs against the CPU, both op by op and as a fused plan.
#[track_caller]
pub(crate) fn assert_as_on_cpu(
    device: &Device,
    inputs: &[HostTensor],
    function: impl Fn(&[Tensor]) -> Result<Tensor>,
) {
    let upload =
        |device: &Device| Vec::from_iter(inputs.iter().map(|input| device.upload(input).unwrap()));
    let expected = function(&upload(&Device::cpu()))
        .and_then(|y| y.to_host())
        .unwrap();
    let inputs = upload(device);
    let compiled = device.compile(|x| Ok(vec![function(x)?]));
    let planned = compiled
        .run(&Vec::from_iter(&inputs))
        .map(|mut outputs| outputs.remove(0));
    for (way, actual) in [("eagerly", function(&inputs)), ("in a plan", planned)] {
        let checked = actual.and_then(|y| {
            Tolerance {
                absolute: 1e-4,
                relative: 1e-4,
            }
            .check(&y.to_host()?, &expected)
        });
        assert_eq!(checked.err(), None, "{way}, of {inputs:?}");
    }
}

/// Seeded normal values.
pub(crate) fn random(shape: &[usize], seed: u64) -> HostTensor {
    Device::cpu()
        .randn(shape, seed)
        .and_then(|x| x.to_host())
        .unwrap()
}

/// Checks that there is an error of this kind, whose message has all the parts.
#[track_caller]
pub(crate) fn assert_error<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(
            error.to_string().contains(part),
            "{part:?} is not in: {error}"
        );
    }
}

pub(crate) fn kernel_names(profile: &Profile) -> Vec<&str> {
    profile
        .kernels
        .iter()
        .map(|record| &*record.kernel.name)
        .collect()
}
