//! Reading and printing, from any thread, and that nothing else waits.

use kernscope::wgpu::Features;
use kernscope::{DType, Device, ErrorKind, Model, Result, Tensor};

use crate::harness::{Application, assert_error, assert_values, gpu, on_both, on_both_alone};

const _: () = {
    const fn shared_between_threads<T: Send + Sync>() {}
    shared_between_threads::<(Device, Tensor, Model)>();
};

#[test]
fn display_shows_the_values_and_debug_only_the_type() {
    on_both(|device| {
        let x = device
            .tensor(&[1.0_f32, -2.5, 3.0, 4.0], [2, 2])?
            .transpose(0, 1)?;
        assert_eq!(
            format!("{x:.2}"),
            "f32[2, 2]\n[[ 1.00,  3.00],\n [-2.50,  4.00]]"
        );
        assert_eq!(format!("{x:?}"), "Tensor(f32[2, 2])");
        Ok(())
    });
}

#[test]
fn a_read_completes_by_itself_after_its_tensor_is_gone() {
    let read = |device: &Device| {
        let reading = (device.arange(DType::I32, 3)? * 2)?.read();
        // This would overwrite the buffer if it had been reused too early.
        drop((device.ones(DType::I32, [3])? * 7)?);
        let value = std::thread::spawn(|| pollster::block_on(reading))
            .join()
            .unwrap()?;
        assert_eq!(value.to_vec::<i32>()?, [0, 2, 4]);
        Ok(())
    };
    on_both_alone(read);
    // Nothing else polls this device.
    read(&Application::open(Features::empty()).kernscope()).unwrap();
}

#[test]
fn calls_neither_submit_nor_wait_until_something_is_read() -> Result<()> {
    let application = Application::open(Features::empty());
    let device = application.kernscope();
    let touched = application.tripwire();
    let x = device.ones(DType::F32, [4, 4])?;
    let y = x
        .matmul(&x)?
        .gather(&device.arange(DType::I32, 2)?, 0)?
        .softmax(-1)?
        .sum(..)?;
    assert!(!touched());
    assert_values(&y, &[], &[2.0]);
    assert!(touched());
    Ok(())
}

#[test]
fn threads_compute_on_one_tensor_at_once() {
    on_both(|device| {
        let x = &device.arange(DType::I32, 3)?;
        let count = |step: i32| {
            for round in 0..20 {
                let sum = (x + device.full(step * round, [3])?)?.sum(..)?;
                assert_eq!(sum.item::<i32>()?, 3 + 3 * step * round);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = [1, 100, 10_000].map(|step| scope.spawn(move || count(step)));
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn tensors_of_two_devices_do_not_mix() -> Result<()> {
    let here = gpu().ones(DType::F32, [2])?;
    let there = Device::cpu().ones(DType::F32, [2])?;
    assert_error(
        &here + &there,
        ErrorKind::Invalid,
        &["Add: f32[2] belongs to another device"],
    );
    assert_error(
        gpu().download(&[&there]),
        ErrorKind::Invalid,
        &["belongs to another device"],
    );
    Ok(())
}
