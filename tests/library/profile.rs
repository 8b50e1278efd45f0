//! `Device::profile` and `Device::scope`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use kernscope::wgpu::Features;
use kernscope::{Attention, DType, ErrorKind, NoTime, Result, TensorInfo, Time, TreeNode, Usage};

use crate::harness::{
    Application, SteppingTimer, assert_error, gpu_alone, kernel_names, on_both, on_both_alone,
    split_attention,
};

#[test]
fn a_record_says_what_ran_on_what_for_whom_and_at_what_cost() {
    on_both_alone(|device| {
        let a = device.ones(DType::F32, [32, 64])?;
        let b = device.ones(DType::F32, [64, 16])?;
        let input_bytes = 4 * (32 * 64 + 64 * 16);
        let result_bytes = 4 * 32 * 16;
        let (sum, profile) = device.profile(|| a.matmul(&b)?.sum(..))?;
        let line = line!() - 1;
        assert_eq!(sum.item::<f32>()?, 32.0 * 64.0 * 16.0);
        let matmul_scratch = profile.kernels[0].kernel.scratch_bytes;
        let sum_scratch = profile.kernels[1].kernel.scratch_bytes;
        assert_eq!((profile.new_bytes, profile.new_tensors), (4, 1));
        assert_eq!(
            profile.peak_bytes,
            input_bytes + result_bytes + matmul_scratch.max(sum_scratch + 4)
        );
        assert_eq!(kernel_names(&profile), ["MatMul", "Sum"]);

        let record = &profile.kernels[0];
        let info = |name, shape: [usize; 2]| TensorInfo::new(name, "f32", &shape);
        assert_eq!(
            record.kernel.inputs,
            [info("a", [32, 64]), info("b", [64, 16])]
        );
        assert_eq!(record.kernel.outputs, [info("y", [32, 16])]);
        assert_eq!(
            (record.kernel.flops, record.kernel.bytes),
            (2 * 32 * 64 * 16, input_bytes + result_bytes)
        );
        assert_eq!(
            (record.bytes_added, record.tensors_added),
            (result_bytes as i64, 1)
        );
        assert_eq!(record.totals, Usage::new(input_bytes + result_bytes, 3));
        assert_eq!(
            (record.caller.file(), record.caller.line()),
            (file!(), line)
        );
        assert!(
            record
                .time
                .duration()
                .is_some_and(|time| Duration::ZERO < time && time < profile.wall)
        );
        assert_eq!(
            record
                .programs
                .iter()
                .map(|program| program.time)
                .sum::<Time>(),
            record.time
        );

        let table = profile.to_string();
        for part in [
            "MatMul",
            "[32×64] [64×16] → f32[32×16]",
            &format!("profile.rs:{line}"),
            device.name(),
        ] {
            assert!(table.contains(part), "{part} is not in:\n{table}");
        }
        Ok(())
    });
}

#[test]
fn the_peak_includes_scratch_and_a_record_lists_each_program() {
    on_both_alone(|device| {
        // A GPU sums so long a row in two stages.
        let x = device.full(1_i32, [1])?.broadcast_to([1 << 18])?.copy()?;
        let (_, profile) = device.profile(|| x.sum(..))?;
        let record = &profile.kernels[0];
        let scratch = profile.kernels[0].kernel.scratch_bytes;
        assert_eq!(
            (record.programs.len(), scratch > 0),
            if device.is_gpu() {
                (2, true)
            } else {
                (1, false)
            }
        );
        assert_eq!(profile.peak_bytes, (4 << 18) + 4 + scratch);
        Ok(())
    });
}

#[test]
fn scopes_nest_with_total_and_self_times() {
    fn outline(nodes: &[TreeNode]) -> String {
        let describe = |node: &TreeNode| {
            let total = node.total.ms().unwrap();
            let own = node.self_time.ms().unwrap();
            format!("{} {total}/{own} ({})", node.name, outline(&node.children)).replace(" ()", "")
        };
        nodes.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
    on_both_alone(|device| {
        SteppingTimer::install(device);
        let x = device.ones(DType::F32, [2])?;
        let block = || device.scope("inner", || x.relu()?.exp())?.abs();
        let (_, profile) = device.profile(|| device.scope("outer", block)?.neg())?;
        let expected = "outer 60/30 (inner 30/30 (Relu 10/10, Exp 20/20), Abs 30/30), Neg 40/40";
        assert_eq!(outline(&profile.tree), expected);
        assert_eq!(
            (profile.kernel_time().ms(), profile.tree[1].kernel),
            (Some(100.0), Some(3))
        );
        Ok(())
    });
}

#[test]
fn the_parts_of_a_kernel_nest_in_it_and_count_once() -> Result<()> {
    let device = &gpu_alone();
    split_attention(device)?;
    let x = device.ones(DType::F32, [32, 32])?;
    let (_, profile) = device.profile(|| x.attention(&x, &x, &Attention::new()))?;
    assert_eq!(
        kernel_names(&profile),
        ["Attention", "MatMul+Mul", "Softmax", "MatMul"]
    );
    assert_eq!((profile.tree.len(), profile.tree[0].children.len()), (1, 3));
    assert_eq!(
        profile.kernels[1..]
            .iter()
            .map(|record| record.time)
            .sum::<Time>(),
        profile.kernel_time()
    );
    assert_eq!(
        profile.kernels[0].self_time.duration(),
        Some(Duration::ZERO)
    );
    assert!(
        profile
            .kernels
            .iter()
            .all(|record| record.caller.file() == file!())
    );
    Ok(())
}

#[test]
fn profiles_nest_and_outlive_an_error_or_a_panic_inside() {
    on_both_alone(|device| {
        let x = device.ones(DType::F32, [2, 3])?;
        let timer = SteppingTimer::install(device);
        let (inner, outer) = device.profile(|| {
            assert_error(
                device.profile(|| x.abs()?.matmul(&x)),
                ErrorKind::Invalid,
                &["MatMul"],
            );
            let doomed =
                || device.scope("doomed", || x.exp().map(|_| -> () { panic!("on purpose") }));
            assert!(catch_unwind(AssertUnwindSafe(|| device.profile(doomed))).is_err());
            Ok(device.profile(|| x.relu())?.1)
        })?;
        assert_eq!(kernel_names(&inner), ["Relu"]);
        assert_eq!(kernel_names(&outer), ["Abs", "Exp", "Relu"]);
        assert_eq!(
            outer.tree.iter().map(|node| &node.name).collect::<Vec<_>>(),
            ["Abs", "doomed", "Relu"]
        );
        x.relu()?;
        assert_eq!(timer.uses(), 3, "a recording was left open");
        Ok(())
    });
}

#[test]
fn a_profile_holds_only_its_own_threads_kernels() {
    on_both(|device| {
        let x = device.ones(DType::F32, [2])?;
        let elsewhere = || std::thread::scope(|scope| scope.spawn(|| x.exp()).join().unwrap());
        assert_eq!(
            kernel_names(&device.profile(|| elsewhere()?.relu())?.1),
            ["Relu"]
        );
        Ok(())
    });
}

#[test]
fn a_profile_holds_100_000_kernels_each_with_its_time() {
    on_both_alone(|device| {
        let zero = device.zeros(DType::I32, [])?;
        let (count, profile) =
            device.profile(|| (0..100_000).try_fold(zero.clone(), |x, _| x + 1))?;
        assert_eq!(
            (count.item::<i32>()?, profile.kernels.len()),
            (100_000, 100_000)
        );
        let is_valid = |time: Time| {
            time.duration().is_some() || time == Time::Unavailable(NoTime::BelowResolution)
        };
        assert_eq!(
            profile
                .kernels
                .iter()
                .position(|record| !is_valid(record.time)),
            None
        );
        assert!(profile.kernel_time().duration().unwrap() < profile.wall);
        Ok(())
    });
}

#[test]
fn profiling_adds_no_submit_or_wait_between_kernels() -> Result<()> {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    let device = application.kernscope();
    let x = device.ones(DType::F32, [4096])?;
    let count_submits = || {
        let mut touched = application.tripwire();
        let mut submits = 0;
        for _ in 0..300 {
            x.relu()?;
            if touched() {
                touched = application.tripwire();
                submits += 1;
            }
        }
        Ok(submits)
    };
    device.wait()?;
    let unprofiled = count_submits()?;
    let (profiled, profile) = device.profile(count_submits)?;
    assert!(
        profiled == unprofiled && (1..=5).contains(&profiled),
        "{profiled} and {unprofiled} submits"
    );
    assert!(profile.kernel_time().gpu().is_some());
    Ok(())
}
