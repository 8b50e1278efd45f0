//! The shaders that Metal and DirectX 12 would get, through naga's writers for their languages.
//!
//! The harness passes each call of the kernels' tests through here too, whatever the adapter at hand is.

use std::collections::HashSet;
use std::sync::LazyLock;

use kernscope_registry::Call;
use naga::back::{hlsl, msl};
use naga::valid::ModuleInfo;
use parking_lot::Mutex;
use wgpu::{DownlevelFlags, Features, Limits};

use super::snapshots::discrete_gpu;
use crate::codegen::{LaunchPlan, ShaderText};
use crate::device::{Capabilities, MatrixUnits, SubgroupSizes};
use crate::device_test::tests::plans_for_samples;
use crate::selection::table::KERNELS;

/// The oldest version of Metal's language that has all the features which kernels use.
const METAL_VERSION: (u8, u8) = (2, 3);

#[derive(Clone, Copy, Debug)]
enum ShaderLanguage {
    Metal,
    Hlsl(hlsl::ShaderModel),
}

/// A device as wgpu describes it on another API.
struct OtherDevice {
    language: ShaderLanguage,
    capabilities: Capabilities,
    /// The shaders that need not be written again.
    written: Mutex<HashSet<ShaderText>>,
}

static DEVICES: LazyLock<[OtherDevice; 3]> = LazyLock::new(|| {
    let modern = Features::SHADER_F16 | Features::SHADER_INT64 | Features::SUBGROUP;
    let only_on_metal = Features::SUBGROUP_BARRIER | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
    let mut apple = OtherDevice::new(ShaderLanguage::Metal, modern | only_on_metal, 4096);
    apple.capabilities.matrix_units = Some(MatrixUnits {
        size: 8,
        loads_from_vec4s: false,
        are_emulated: false,
    });
    let mut dxc = OtherDevice::new(ShaderLanguage::Hlsl(hlsl::ShaderModel::V6_7), modern, 128);
    dxc.capabilities.subgroup_sizes = SubgroupSizes { min: 8, max: 32 };
    let shader_model_5 = ShaderLanguage::Hlsl(hlsl::ShaderModel::V5_1);
    let fxc = OtherDevice::new(shader_model_5, Features::empty(), 128);
    [apple, dxc, fxc]
});

impl OtherDevice {
    fn new(language: ShaderLanguage, features: Features, max_immediate_size: u32) -> Self {
        let capabilities = Capabilities {
            features: features | Features::IMMEDIATES,
            limits: Limits {
                max_compute_workgroup_storage_size: 32 << 10,
                max_compute_invocations_per_workgroup: 1024,
                max_compute_workgroup_size_x: 1024,
                max_storage_buffers_per_shader_stage: 24,
                max_immediate_size,
                ..Limits::default()
            },
            consecutive_lanes: features.contains(Features::SUBGROUP).into(),
            native_halves: features.contains(Features::SHADER_F16).into(),
            compute_units: 16,
            ..discrete_gpu()
        };
        Self {
            language,
            capabilities,
            written: Mutex::default(),
        }
    }

    fn translate(&self, plan: &LaunchPlan) {
        let features = self.capabilities.features;
        let allowed =
            wgpu_naga_bridge::features_to_naga_capabilities(features, DownlevelFlags::all());
        for shader in &plan.shaders {
            if !self.written.lock().insert(shader.text.clone()) {
                continue;
            }
            let label = format!("{} for {:?}", shader.label, self.language);
            let parsed = shader.text.expand().unwrap().parse(&label, allowed);
            let (module, info) = parsed.unwrap_or_else(|error| panic!("{error}"));
            let written = match self.language {
                ShaderLanguage::Metal => write_metal(&module, &info),
                ShaderLanguage::Hlsl(model) => write_hlsl(&module, &info, model),
            };
            written.unwrap_or_else(|error| panic!("{label}: {error}"));
        }
    }
}

fn write_metal(module: &naga::Module, info: &ModuleInfo) -> Result<String, String> {
    let options = msl::Options {
        lang_version: METAL_VERSION,
        ..Default::default()
    };
    let (text, translation) = msl::write_string(module, info, &options, &Default::default())
        .map_err(|error| error.to_string())?;
    // naga leaves out an entry point that it cannot write, and says so only here.
    for entry_point in translation.entry_point_names {
        entry_point.map_err(|error| error.to_string())?;
    }
    Ok(text)
}

fn write_hlsl(
    module: &naga::Module,
    info: &ModuleInfo,
    shader_model: hlsl::ShaderModel,
) -> Result<String, String> {
    let options = hlsl::Options {
        shader_model,
        immediates_target: Some(hlsl::BindTarget::default()),
        ..Default::default()
    };
    let mut text = String::new();
    let reflection = hlsl::Writer::new(&mut text, &options, &Default::default())
        .write(module, info, None)
        .map_err(|error| error.to_string())?;
    for entry_point in reflection.entry_point_names {
        entry_point.map_err(|error| error.to_string())?;
    }
    Ok(text)
}

/// Writes the shaders of the kernel that each of the other devices would choose for a call.
pub(super) fn translate_call(call: &Call) {
    for device in &*DEVICES {
        let mut rows = KERNELS.iter().filter(|row| (row.handles)(call.op()));
        if let Some(plan) = rows.find_map(|row| (row.plan)(&device.capabilities, call).ok()) {
            device.translate(&plan);
        }
    }
}

#[test]
fn every_kernel_can_be_written_for_each_api() {
    for device in &*DEVICES {
        for (_, plan) in plans_for_samples(&device.capabilities) {
            device.translate(&plan);
        }
    }
}
