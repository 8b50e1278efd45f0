//! Finds out whether consecutive threads of a workgroup are consecutive lanes of full subgroups.
//!
//! Every driver that we know of lays them out so, but WGSL does not promise it. Kernels that exchange values by
//! shuffles rely on the order, and otherwise use workgroup memory. Kernels on cooperative matrices rely on the number
//! of subgroups, and are otherwise declined.

use std::sync::Arc;

use kernscope_registry::Call;
use kernscope_tensor::Result;
use wgpu::Features;

use super::run::run_once;
use crate::codegen::{CallBuffer, LaunchPlanner, ShaderBuilder, THREADS, wgsl};
use crate::device::{Capabilities, SubgroupSizes};
use crate::execution::Executor;

/// What one thread reports: its lane, the thread in lane 0 of its subgroup, and the size and number of subgroups.
type Position = [u32; 4];

/// Runs the probe if its answer is still open, and would change the kernel's shaders for this call.
pub(super) fn probe_if_needed(executor: &Arc<Executor>, kernel: LaunchPlanner, call: &Call) {
    let capabilities = &executor.capabilities;
    let shaders_for = |answer: bool| {
        let assumed = Capabilities {
            consecutive_lanes: answer.into(),
            ..capabilities.clone()
        };
        let shaders = kernel(&assumed, call).ok()?.shaders;
        Some(Vec::from_iter(
            shaders.into_iter().map(|shader| shader.text),
        ))
    };
    let is_open = capabilities.consecutive_lanes.get().is_none()
        && capabilities.features.contains(Features::SUBGROUP);
    if is_open && shaders_for(true) != shaders_for(false) {
        are_consecutive(executor);
    }
}

/// The device's `consecutive_lanes`, which the first call finds out.
pub(crate) fn are_consecutive(executor: &Arc<Executor>) -> bool {
    let capabilities = &executor.capabilities;
    *capabilities.consecutive_lanes.get_or_init(|| {
        // A device that fails here will say so to the kernel that follows.
        capabilities.features.contains(Features::SUBGROUP)
            && positions(executor)
                .is_ok_and(|positions| are_in_order(&positions, capabilities.subgroup_sizes))
    })
}

fn positions(executor: &Arc<Executor>) -> Result<Vec<Position>> {
    let bytes = THREADS * size_of::<Position>();
    let mut builder = ShaderBuilder::new(&executor.capabilities, wgsl!("lanes"));
    builder.bind_writable("y", CallBuffer::Output(0), "vec4u", bytes);
    let data = run_once(executor, builder.dispatch(1)?, &[], bytes)?;
    let positions = data.chunks_exact(size_of::<Position>());
    Ok(positions.map(bytemuck::pod_read_unaligned).collect())
}

fn are_in_order(positions: &[Position], sizes: SubgroupSizes) -> bool {
    let threads = positions.len() as u32;
    (0..threads).zip(positions).all(|(thread, position)| {
        let [lane, first_thread, size, count] = *position;
        (sizes.min..=sizes.max).contains(&(size as usize))
            && size.checked_mul(count) == Some(threads)
            && lane == thread % size
            && first_thread == thread - lane
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_consecutive_lanes_of_full_subgroups_pass() {
        let passes = |position: fn(u32) -> Position| {
            are_in_order(
                &Vec::from_iter((0..64).map(position)),
                SubgroupSizes { min: 16, max: 32 },
            )
        };
        assert!(passes(|thread| [thread % 16, thread / 16 * 16, 16, 4]));

        let dealt_in_turn = |thread| [thread / 4, thread % 4, 16, 4];
        let reversed = |thread| [15 - thread % 16, thread / 16 * 16 + 15, 16, 4];
        let half_empty = |thread| [thread % 8, thread / 8 * 8, 16, 8];
        let too_small = |thread| [thread % 8, thread / 8 * 8, 8, 8];
        let never_written = |_| [0; 4];
        for position in [
            dealt_in_turn,
            reversed,
            half_empty,
            too_small,
            never_written,
        ] {
            assert!(!passes(position), "thread 1 at {:?}", position(1));
        }
    }
}
