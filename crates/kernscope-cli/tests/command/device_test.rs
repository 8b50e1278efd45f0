//! `kernscope devices --test`.

use crate::sandbox::Sandbox;

#[test]
fn every_kernel_is_tested_and_the_device_is_described() {
    let report = Sandbox::new()
        .run("devices --test --disable top_k")
        .succeeded()
        .stdout;
    let line_of = |heading: &str| {
        let mut lines = report.lines().filter_map(|line| line.split_once("  "));
        let (_, text) = lines.find(|(first, _)| *first == heading).unwrap();
        text.trim()
    };
    assert!(line_of("adapter").starts_with(&kernscope::Device::adapters()[0].name));
    assert_eq!(line_of("disabled"), "top_k");
    assert_eq!(line_of("top_k"), "not used: it is disabled");
    for kernel in ["arg_sort", "tiled", "untiled", "stepped_recurrence"] {
        assert_eq!(line_of(kernel), "ok", "{report}");
    }
    assert!(report.contains("give the CPU's results"), "{report}");
}

#[test]
fn there_must_be_a_gpu_to_test() {
    let sandbox = Sandbox::new();
    sandbox
        .run_without_adapters("devices --test")
        .assert_error("there is no GPU adapter");
    sandbox
        .run("devices --test --device cpu")
        .assert_error("the CPU is what a GPU is tested against");
}
