//! `kernscope-profiler` in a wgpu program that uses no other Kernscope crate.

use std::{panic::Location, sync::Arc, time::Duration};

use kernscope::wgpu::{self, Features};
use kernscope_profiler::{
    Benchmark, GpuTimer, Kernel, Lap, NoTime, Profiler, Time, Timestamps, Usage,
};

use crate::harness::Application;

fn empty_pipeline(device: &wgpu::Device) -> wgpu::ComputePipeline {
    let source = wgpu::ShaderSource::Wgsl("@compute @workgroup_size(64) fn main() {}".into());
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source,
        }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    })
}

/// Encodes a timed pass for each label.
fn frame(
    application: &Application,
    timer: &mut GpuTimer,
    labels: &[String],
) -> wgpu::CommandBuffer {
    let device = &application.device;
    let pipeline = empty_pipeline(device);
    let mut encoder = device.create_command_encoder(&Default::default());
    for label in labels {
        let mut pass = timer.begin_compute_pass(&mut encoder, label);
        pass.set_pipeline(&pipeline);
        pass.dispatch_workgroups(16, 1, 1);
    }
    timer.resolve(&mut encoder);
    encoder.finish()
}

#[test]
fn passes_are_timed_in_order_with_no_submit_or_wait_of_the_timers_own() {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    let mut timer = GpuTimer::new(&application.device, &application.queue);
    // The first frame takes more than one query set, and the second reuses one.
    for passes in [wgpu::QUERY_SET_MAX_QUERIES / 2 + 1, 3] {
        let labels: Vec<_> = (0..passes).map(|pass| format!("pass {pass}")).collect();
        let touched = application.tripwire();
        let commands = frame(&application, &mut timer, &labels);
        assert!(timer.finished().is_empty() && !touched());

        application.queue.submit([commands]);
        application.wait();
        let finished = timer.finished();
        assert_eq!(
            finished.iter().map(|pass| &*pass.name).collect::<Vec<_>>(),
            labels
        );
        let total: Time = finished.iter().map(|pass| pass.time).sum();
        assert!(total.gpu().is_some(), "{total}");
    }
}

#[test]
fn a_render_pass_is_timed() {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    let Application { device, queue } = &application;
    let target = device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d {
            width: 1024,
            height: 1024,
            depth_or_array_layers: 1,
        },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    let mut timer = GpuTimer::new(device, queue);
    let mut encoder = device.create_command_encoder(&Default::default());
    let view = &target.create_view(&Default::default());
    let stamps = timer.pass("clear").unwrap();
    let cleared = wgpu::RenderPassColorAttachment {
        view,
        depth_slice: None,
        resolve_target: None,
        ops: Default::default(),
    };
    drop(encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
        color_attachments: &[Some(cleared)],
        timestamp_writes: Some(stamps.for_render()),
        ..Default::default()
    }));
    timer.resolve(&mut encoder);
    queue.submit([encoder.finish()]);
    application.wait();
    let [pass] = &timer.finished()[..] else {
        panic!("one pass was timed")
    };
    assert!(
        matches!(
            pass.time,
            Time::Gpu(_) | Time::Unavailable(NoTime::BelowResolution)
        ),
        "{}",
        pass.time
    );
}

#[test]
fn a_pass_without_a_time_is_reported_with_the_reason() {
    for (features, reason) in [
        (Features::empty(), NoTime::NoTimestamps),
        (Features::TIMESTAMP_QUERY, NoTime::NeverFinished),
    ] {
        let application = Application::open(features);
        let mut timer = GpuTimer::new(&application.device, &application.queue);
        drop(frame(
            &application,
            &mut timer,
            &["never submitted".to_owned()],
        ));
        let times: Vec<_> = timer.finished().iter().map(|pass| pass.time).collect();
        assert_eq!(times, [Time::Unavailable(reason)]);
    }
}

#[test]
fn passes_become_a_report() {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    let Application { device, queue } = &application;
    let profiler = Profiler::new("mine", Usage::default);
    let mut timestamps = Timestamps::new(device, queue).unwrap();
    let pipeline = empty_pipeline(device);
    let blur = Arc::new(Kernel::new("Blur"));
    let mut frame = || {
        let mut encoder = device.create_command_encoder(&Default::default());
        profiler.kernel(&blur, Location::caller(), |laps| {
            let stamps = laps.is_some().then(|| timestamps.reserve_for_pass());
            let timestamp_writes = stamps.as_ref().map(|stamps| stamps.for_compute());
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                label: None,
                timestamp_writes,
            });
            pass.set_pipeline(&pipeline);
            pass.dispatch_workgroups(1024, 1, 1);
            laps.zip(stamps.as_ref())
                .map(|(laps, stamps)| laps.push(Lap::new("blur", stamps.timing())))
        });
        timestamps.resolve(&mut encoder);
        queue.submit([encoder.finish()]);
        device.poll(wgpu::PollType::wait_indefinitely()).map(drop)
    };
    let benchmark = Benchmark::new(Duration::ZERO, Duration::ZERO);
    let report = benchmark
        .report(&profiler, || profiler.scope("frame", &mut frame))
        .unwrap();
    assert!(
        report.gpu_ms > Some(0.0) && report.kernels[0].spread.is_some(),
        "{report}"
    );
    assert_eq!(
        (&*report.layers[0].name, Some(report.layers[0].time_ms)),
        ("frame", report.gpu_ms)
    );
}
