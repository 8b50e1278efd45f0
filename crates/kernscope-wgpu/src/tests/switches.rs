//! Turning off kernels, techniques and features by name.

use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Choice, Input};
use kernscope_tensor::{DType, TensorType};

use crate::{Gpu, GpuOptions};

#[test]
fn a_kernel_that_is_off_declines_and_a_feature_is_not_requested() {
    let gpu = Gpu::open(
        &GpuOptions::new()
            .disable("Map")
            .disable("in-pass timestamps"),
    )
    .unwrap();
    let input = Input::dense(&TensorType::new(DType::F32, [3]));
    let call = Call::new(Op::Map(Expr::IDENTITY), vec![input]).unwrap();
    let Choice::Declined(reason) = gpu.registry().select(&call).unwrap() else {
        panic!("it ran")
    };
    assert!(reason.contains("map: it is disabled"), "{reason}");
    assert!(
        !gpu.wgpu()
            .0
            .features()
            .contains(wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES)
    );
}

#[test]
fn the_names_in_the_manual_are_known() {
    let names = [
        "cooperative",
        "slices",
        "padding",
        "subgroups",
        "f16",
        "immediates",
        "in_pass_timestamps",
    ];
    let options = names
        .into_iter()
        .fold(GpuOptions::new(), GpuOptions::disable);
    Gpu::open(&options).unwrap();
}

#[test]
fn an_unknown_name_is_an_error_that_lists_the_known() {
    let error = Gpu::open(&GpuOptions::new().disable("tilde"))
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.starts_with("there is nothing called 'tilde' to disable; the kernels are "),
        "{error}"
    );
    assert!(
        error.contains(" tiled") && error.contains(" cooperative_matrices"),
        "{error}"
    );
}
