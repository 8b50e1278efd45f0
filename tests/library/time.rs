//! `Device::time`, with each kind of timestamp support.

use std::time::Duration;

use kernscope::wgpu::Features;
use kernscope::{Device, HostTensor, NoTime, Result, Time, Times};

use crate::harness::{Application, assert_values, on_both_alone};

/// Uploads a matrix, multiplies it and downloads the result.
fn round_trip(device: &Device) -> Result<Times> {
    let ones = HostTensor::new(&[1.0_f32; 128 * 128], [128, 128])?;
    let (corner, times) = device.time(|| {
        let x = device.upload(&ones)?;
        Ok(x.matmul(&x)?.relu()?.to_vec::<f32>()?[0])
    })?;
    assert_eq!(corner, 128.0);
    for part in [
        times.kernel.duration().unwrap(),
        times.upload_wait,
        times.download_wait,
    ] {
        assert!(Duration::ZERO < part && part < times.wall, "{times}");
    }
    Ok(times)
}

#[test]
fn each_part_is_measured_and_only_a_gpu_gives_gpu_time() {
    on_both_alone(|device| {
        let times = round_trip(device)?;
        assert_eq!(times.kernel.gpu().is_some(), device.is_gpu());
        assert_eq!(
            times.to_string().contains("(host)"),
            !device.is_gpu(),
            "{times}"
        );
        Ok(())
    });
}

#[test]
fn idle_time_on_the_host_is_only_wall_time() {
    on_both_alone(|device| {
        let nap = Duration::from_millis(5);
        let ((), times) = device.time(|| {
            std::thread::sleep(nap);
            Ok(())
        })?;
        assert!(times.wall >= nap);
        assert_eq!(times.kernel, Time::Unavailable(NoTime::NothingRan));
        assert_eq!(
            [times.upload_wait, times.download_wait],
            [Duration::ZERO; 2]
        );
        Ok(())
    });
}

#[test]
fn without_timestamps_the_time_says_that_it_is_the_hosts() -> Result<()> {
    let device = Application::open(Features::empty()).kernscope();
    let times = round_trip(&device)?;
    assert!(
        matches!(times.kernel, Time::Host(_)) && times.to_string().contains("(host)"),
        "{times}"
    );
    let (_, profile) = device.profile(|| device.full(1.0_f32, [])?.relu())?;
    assert_eq!(
        profile.kernels[0].time,
        Time::Unavailable(NoTime::NoTimestamps)
    );
    Ok(())
}

#[test]
fn stamps_at_the_ends_of_passes_still_time_each_kernel() -> Result<()> {
    let device = Application::open(Features::TIMESTAMP_QUERY).kernscope();
    let large = device.full(1.0_f32, [384, 384])?;
    let small = device.full(1.0_f32, [4])?;
    let work = || {
        let mut x = large.clone();
        for _ in 0..3 {
            small.relu()?;
            x = x.matmul(&large)?;
        }
        Result::Ok(x)
    };
    work()?;
    let (result, profile) = device.profile(work)?;
    assert_values(&result.max(..)?, &[], &[384_f64.powi(3)]);
    let total_of_every_other = |first| {
        profile.kernels[first..]
            .iter()
            .step_by(2)
            .map(|record| record.time)
            .sum::<Time>()
    };
    let relus = total_of_every_other(0).gpu().unwrap_or_default();
    let matmuls = total_of_every_other(1).gpu().unwrap();
    assert!(
        relus < matmuls && relus + matmuls < profile.wall,
        "{profile}"
    );
    Ok(())
}

#[test]
fn ten_thousand_passes_have_a_time_each_and_the_same_result() -> Result<()> {
    let device = Application::open(Features::TIMESTAMP_QUERY).kernscope();
    let zero = device.full(0_i32, [])?;
    let (count, profile) = device.profile(|| (0..10_000).try_fold(zero.clone(), |x, _| x + 1))?;
    assert_eq!(
        (count.item::<i32>()?, profile.kernels.len()),
        (10_000, 10_000)
    );
    let is_valid =
        |time: Time| time.gpu().is_some() || time == Time::Unavailable(NoTime::BelowResolution);
    assert_eq!(
        profile
            .kernels
            .iter()
            .position(|record| !is_valid(record.time)),
        None
    );
    assert!(profile.kernel_time().gpu().unwrap() < profile.wall);
    Ok(())
}
