//! Times the passes of a plain wgpu program, with no other Kernscope crate.

use kernscope_profiler::GpuTimer;

const SHADER: &str = "
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        var x = values[id.x];
        for (var i = 0; i < 100; i++) {
            x = sin(x + f32(id.x));
        }
        values[id.x] = x;
    }
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let required_features = adapter.features() & wgpu::Features::TIMESTAMP_QUERY;
    let descriptor = wgpu::DeviceDescriptor {
        required_features,
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
    let (pipeline, bind_group) = application(&device);

    let mut timer = GpuTimer::new(&device, &queue);
    for frame in 0..3 {
        let mut encoder = device.create_command_encoder(&Default::default());
        for (label, workgroups) in [("small", 64), ("large", 4096)] {
            let mut pass =
                timer.begin_compute_pass(&mut encoder, &format!("frame {frame}, {label} pass"));
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bind_group, &[]);
            pass.dispatch_workgroups(workgroups, 1, 1);
        }
        timer.resolve(&mut encoder);
        queue.submit([encoder.finish()]);
        // This prints whatever has arrived, and does not wait for the rest.
        print_finished(&mut timer);
    }

    device.poll(wgpu::PollType::wait_indefinitely())?;
    print_finished(&mut timer);
    Ok(())
}

fn print_finished(timer: &mut GpuTimer) {
    for pass in timer.finished() {
        println!("{}: {}", pass.name, pass.time);
    }
}

/// What the program had before it was profiled.
fn application(device: &wgpu::Device) -> (wgpu::ComputePipeline, wgpu::BindGroup) {
    let source = wgpu::ShaderSource::Wgsl(SHADER.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source,
        }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let values = device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4096 * 64 * 4,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    });
    let bind_group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry {
            binding: 0,
            resource: values.as_entire_binding(),
        }],
    });
    (pipeline, bind_group)
}
