//! `kernscope inspect`: what a model is made of, and what of it Kernscope cannot keep on the GPU.

use anyhow::Result;
use kernscope::Device;

use crate::arguments::WorkloadArguments;
use crate::console;

pub(crate) fn inspect(arguments: &WorkloadArguments) -> Result<()> {
    let source = arguments.source()?;
    let options = arguments.loading.load_options();
    let inspection = kernscope_workload::inspect(source, &Device::cpu(), &options, || {
        arguments.open_for(None)
    })?;
    console::print(inspection)
}
