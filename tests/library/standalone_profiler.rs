//! `kernscope-profiler` in a wgpu program that uses no other Kernscope crate.

use std::{panic::Location, sync::Arc, time::Duration};

use kernscope::wgpu::{self, Features};
use kernscope_profiler::{
    Benchmark, GpuTimer, Kernel, Lap, NoTime, PassStamps, Profiler, ProgramTime, Report, Time,
    Timestamps, Usage,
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

/// A timer that resolves in the caller's encoder where the device allows it, and one that never does.
fn both_timers(application: &Application) -> [GpuTimer; 2] {
    let timer = || GpuTimer::new(&application.device, &application.queue);
    [timer(), timer().resolve_after_completion()]
}

fn numbered_labels(count: u32) -> Vec<String> {
    (0..count).map(|pass| format!("pass {pass}")).collect()
}

#[track_caller]
fn assert_timed(passes: &[ProgramTime], labels: &[String]) {
    let names: Vec<_> = passes.iter().map(|pass| &*pass.name).collect();
    assert_eq!(names, labels);
    let total: Time = passes.iter().map(|pass| pass.time).sum();
    assert!(total.gpu().is_some(), "{total}");
}

#[test]
fn encoding_neither_submits_nor_polls_and_one_wait_brings_every_time() {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    for mut timer in both_timers(&application) {
        // The first frame takes more than one query set, and the last reuses one.
        let half_a_set = wgpu::QUERY_SET_MAX_QUERIES / 2;
        for passes in [half_a_set + 1, 3, half_a_set] {
            let labels = numbered_labels(passes);
            let touched = application.tripwire();
            let commands = frame(&application, &mut timer, &labels);
            assert!(timer.finished().is_empty() && !touched());

            application.queue.submit([commands]);
            application.wait();
            assert_timed(&timer.finished(), &labels);
        }
    }
}

#[test]
fn the_times_of_frames_in_flight_arrive_in_order() {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    let labels = numbered_labels(200);
    for mut timer in both_timers(&application) {
        let mut finished = Vec::new();
        for frame_labels in labels.chunks(2) {
            let commands = frame(&application, &mut timer, frame_labels);
            application.queue.submit([commands]);
            finished.extend(timer.finished());
        }
        application.wait();
        finished.extend(timer.finished());
        assert_timed(&finished, &labels);
    }
}

/// The stamps are written by a later command buffer of the same submission, as Metal writes them late.
#[test]
fn a_resolve_after_completion_sees_all_that_its_submission_wrote() {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    let Application { device, queue } = &application;
    let mut timer = GpuTimer::new(device, queue).resolve_after_completion();
    let mut writing = device.create_command_encoder(&Default::default());
    let mut pass = timer.begin_compute_pass(&mut writing, "pass 0");
    pass.set_pipeline(&empty_pipeline(device));
    pass.dispatch_workgroups(1024, 1, 1);
    drop(pass);
    let mut resolving = device.create_command_encoder(&Default::default());
    timer.resolve(&mut resolving);

    queue.submit([resolving.finish(), writing.finish()]);
    application.wait();
    assert_timed(&timer.finished(), &numbered_labels(1));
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
        for mut timer in both_timers(&application) {
            let never_submitted = frame(&application, &mut timer, &numbered_labels(1));
            drop(never_submitted);
            let times: Vec<_> = timer.finished().iter().map(|pass| pass.time).collect();
            assert_eq!(times, [Time::Unavailable(reason)]);
        }
    }
}

/// Profiles frames of one pass, each of which waits for its own submission.
fn report_of_frames(application: &Application, mut timestamps: Timestamps) -> Report {
    let Application { device, queue } = application;
    let profiler = Profiler::new("mine", Usage::default);
    let pipeline = empty_pipeline(device);
    let blur = Arc::new(Kernel::new("Blur"));
    let mut frame = || {
        let mut encoder = device.create_command_encoder(&Default::default());
        profiler.kernel(&blur, Location::caller(), |laps| {
            let mut stamps = None;
            if let Some(laps) = laps {
                let reserved = timestamps.reserve_for_pass();
                laps.push(Lap::new("blur", reserved.timing()));
                stamps = Some(reserved);
            }
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                label: None,
                timestamp_writes: stamps.as_ref().map(PassStamps::for_compute),
            });
            pass.set_pipeline(&pipeline);
            pass.dispatch_workgroups(1024, 1, 1);
        });
        timestamps.resolve(&mut encoder);
        let wait = wgpu::PollType::Wait {
            submission_index: queue.submit([encoder.finish()]),
            timeout: None,
        };
        device.poll(wait).map(drop)
    };
    let benchmark = Benchmark::new(Duration::ZERO, Duration::from_millis(100));
    benchmark
        .report(&profiler, || profiler.scope("frame", &mut frame))
        .unwrap()
}

#[test]
fn passes_become_a_report_while_other_threads_submit_and_poll() {
    let application = Application::open(Features::TIMESTAMP_QUERY);
    let timestamps = || Timestamps::new(&application.device, &application.queue).unwrap();
    let check = |timestamps| {
        let report = report_of_frames(&application, timestamps);
        let fastest_ms = report.kernels[0].spread.unwrap().min_ms;
        assert!(fastest_ms > 0.0 && report.spread.is_some(), "{report}");
        assert_eq!(report.layers[0].name, "frame");
        assert_eq!(Some(report.layers[0].time_ms), report.gpu_ms);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check(timestamps()));
        scope.spawn(|| check(timestamps().resolve_after_completion()));
        scope.spawn(|| check(timestamps().resolve_after_completion()));
    });
}
