//! Assertions on tensors, errors and profiles.

use std::fmt::Debug;

use kernscope::{DType, ErrorKind, HostTensor, Profile, Result, Tensor, Tolerance};

/// Checks a tensor of any type against values that were worked out without the library.
#[track_caller]
pub(crate) fn assert_values(actual: &Tensor, shape: &[usize], expected: &[f64]) {
    let values = actual.to_host().unwrap().cast(DType::F64).unwrap();
    let checked = Tolerance { absolute: 1e-6, relative: 1e-5 }
        .check(&values, &HostTensor::new(expected, shape).unwrap());
    assert_eq!(checked.err(), None, "of {values} from {}", actual.ty());
}

/// Checks that there is an error of this kind, whose message has all the parts.
#[track_caller]
pub(crate) fn assert_error<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
}

pub(crate) fn kernel_names(profile: &Profile) -> Vec<&str> {
    profile.kernels.iter().map(|record| &*record.kernel.name).collect()
}
