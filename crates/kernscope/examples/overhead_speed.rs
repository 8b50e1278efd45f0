//! Measures what a small eager op costs, with and without profiling, beside bare wgpu on the same device.
//!
//! Each figure is the wall time of a chain of dependent dispatches, from the first call until the GPU has
//! finished and any timestamps are back, divided by its length.

use std::time::{Duration, Instant};

use kernscope::{Device, wgpu};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const CHAIN: u32 = 1000;
const ELEMENTS: usize = 256;
const SHADER: &str = "
    @group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;

    @compute @workgroup_size(256)
    fn main(@builtin(local_invocation_index) at: u32) {
        y[at] = x[at] + 1.0;
    }
";

fn main() -> Result<()> {
    let device = Device::gpu()?;
    let bare = BareChain::new(&device)?;
    let x = device.full(0.0_f32, [ELEMENTS])?;
    let chain = || (0..CHAIN).try_fold(x.clone(), |x, _| x + 1.0);
    assert_eq!(chain()?.to_vec::<f32>()?, [CHAIN as f32; ELEMENTS]);

    let [plain, stamped, eager, profiled] = microseconds_each([
        &|| bare.run(false),
        &|| bare.run(true),
        &|| Ok(chain().and_then(|_| device.wait())?),
        &|| Ok(device.profile(chain).map(drop)?),
    ])?;
    let stamp = stamped - plain;
    let profiling = profiled - eager;
    println!("{}", device.name());
    println!(
        "a bare dispatch with a new bind group {plain:.2} µs, an eager op {eager:.2} µs: {:.2}×",
        eager / plain
    );
    println!(
        "a bare timestamp adds {stamp:.2} µs, profiling adds {profiling:.2} µs: {:.2}×",
        profiling / stamp
    );
    Ok(())
}

/// The medians over three seconds, after one of warm-up. Taking turns gives all the same clock speeds.
fn microseconds_each<const N: usize>(chains: [&dyn Fn() -> Result<()>; N]) -> Result<[f64; N]> {
    let start = Instant::now();
    let mut samples = chains.map(|_| Vec::new());
    while start.elapsed() < Duration::from_secs(4) || samples[0].is_empty() {
        let is_warm = start.elapsed() > Duration::from_secs(1);
        for (chain, samples) in chains.iter().zip(&mut samples) {
            let began = Instant::now();
            chain()?;
            if is_warm {
                samples.push(began.elapsed());
            }
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort_unstable();
        samples[samples.len() / 2].as_secs_f64() * 1e6 / f64::from(CHAIN)
    }))
}

/// The same chain in plain wgpu: one pass and one submit.
struct BareChain<'a> {
    device: &'a wgpu::Device,
    queue: &'a wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
    tensors: [wgpu::Buffer; 2],
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    ticks: wgpu::Buffer,
}

impl<'a> BareChain<'a> {
    fn new(owner: &'a Device) -> Result<Self> {
        use wgpu::BufferUsages as Usage;
        let stamps_in_passes = wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES;
        let usable = owner
            .wgpu()
            .filter(|(device, _)| device.features().contains(stamps_in_passes));
        let (device, queue) = usable.ok_or("this benchmark needs timestamps inside passes")?;
        let buffer = |usage| {
            let size = u64::from(CHAIN * wgpu::QUERY_SIZE);
            device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage,
                mapped_at_creation: false,
            })
        };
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
        let queries = wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: CHAIN,
        };
        Ok(Self {
            device,
            queue,
            pipeline,
            tensors: [buffer(Usage::STORAGE), buffer(Usage::STORAGE)],
            queries: device.create_query_set(&queries),
            resolved: buffer(Usage::QUERY_RESOLVE | Usage::COPY_SRC),
            ticks: buffer(Usage::MAP_READ | Usage::COPY_DST),
        })
    }

    fn run(&self, stamped: bool) -> Result<()> {
        let layout = &self.pipeline.get_bind_group_layout(0);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        for step in 0..CHAIN {
            // The two buffers take turns as the input and the output.
            let entries = &[0, 1].map(|binding| wgpu::BindGroupEntry {
                binding,
                resource: self.tensors[(step + binding) as usize % 2].as_entire_binding(),
            });
            let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout,
                entries,
            });
            pass.set_bind_group(0, &group, &[]);
            pass.dispatch_workgroups(1, 1, 1);
            if stamped {
                pass.write_timestamp(&self.queries, step);
            }
        }
        drop(pass);
        if stamped {
            encoder.resolve_query_set(&self.queries, 0..CHAIN, &self.resolved, 0);
            encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.ticks, 0, None);
            encoder.map_buffer_on_submit(&self.ticks, wgpu::MapMode::Read, .., drop);
        }
        self.queue.submit([encoder.finish()]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        if stamped {
            self.ticks.unmap();
        }
        Ok(())
    }
}
