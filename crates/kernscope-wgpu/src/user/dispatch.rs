//! What a user's rule is told of a call, and what it answers.

use kernscope_graph::Attributes;
use kernscope_tensor::{Result, TensorType, ensure};

/// One call of a [`WgslKernel`](crate::WgslKernel), which the op's shape rule has accepted.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KernelCall<'a> {
    /// The attributes of a new op, or the [settings](crate::WgslKernel::replacing) of a built-in one.
    pub attributes: &'a Attributes,
    /// The tensors at the first bindings.
    pub inputs: &'a [TensorType],
    /// The tensors at the bindings after those.
    pub outputs: &'a [TensorType],
}

/// How to launch a [`WgslKernel`](crate::WgslKernel) for one call.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dispatch {
    pub(super) grid: Grid,
    pub(super) uniform: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(super) enum Grid {
    Threads([usize; 3]),
    Workgroups([usize; 3]),
    Declined(String),
}

impl Dispatch {
    /// Enough workgroups to have at least this many threads along x, y and z.
    pub fn threads(threads: [usize; 3]) -> Self {
        Self {
            grid: Grid::Threads(threads),
            uniform: Vec::new(),
        }
    }

    /// This many workgroups along x, y and z.
    pub fn workgroups(workgroups: [usize; 3]) -> Self {
        Self {
            grid: Grid::Workgroups(workgroups),
            uniform: Vec::new(),
        }
    }

    /// Leaves the call to the next kernel, such as the built-in one, or to the op's CPU reference.
    pub fn decline(reason: &str) -> Self {
        Self {
            grid: Grid::Declined(reason.to_owned()),
            uniform: Vec::new(),
        }
    }

    /// Appends values to the uniform's bytes, with no padding. Mind WGSL's alignment of vectors.
    pub fn uniform<T: bytemuck::NoUninit>(mut self, values: &[T]) -> Self {
        self.uniform.extend(bytemuck::cast_slice(values));
        self
    }
}

/// The workgroups that cover `counts`, which are in units of `per_workgroup`.
pub(super) fn workgroups(
    counts: [usize; 3],
    per_workgroup: [u32; 3],
    limit: u32,
) -> Result<[u32; 3]> {
    let grid: [usize; 3] =
        std::array::from_fn(|axis| counts[axis].div_ceil(per_workgroup[axis] as usize));
    ensure!(
        grid.iter().all(|&side| side <= limit as usize),
        "a grid of {grid:?} workgroups is past the device's limit of {limit} a side; spread it over y and z"
    );
    Ok(grid.map(|side| side as u32))
}
