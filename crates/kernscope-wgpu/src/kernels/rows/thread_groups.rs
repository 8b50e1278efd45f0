//! Divides a kernel's threads among the rows of a tensor.

use kernscope_tensor::Result;

use crate::codegen::{Shader, ShaderBuilder, ShaderTensor, THREADS, wgsl};

/// A group is large enough that each thread has about this many bytes of a row, up to a whole workgroup.
const BYTES_PER_THREAD: usize = 64;
/// The same in vec4s, for a kernel that caches them in registers, where all types are equally wide.
const CACHED_PER_THREAD: usize = 4;
/// The most vec4s that a thread caches in registers. Drivers do not unroll longer loops over them.
const MAX_CACHED: usize = 8;
/// How many neighbouring rows it takes to use whole cache lines, if the elements of a row lie apart.
const ROWS_PER_LINE: usize = 32;

/// The work of a kernel that includes `thread_groups.wgsl`.
pub(crate) struct ThreadGroups {
    /// The number of groups, each of which has a row or a part of one.
    pub(crate) rows: usize,
    /// The elements that each group goes through.
    pub(crate) length: usize,
    /// The loop iterations that a thread makes for each four of its elements.
    pub(crate) passes: usize,
    /// The WGSL functions that combine two threads' values. For each, such as `max`, the shader gets a function that
    /// combines the values of a whole group, such as `group_max`.
    pub(crate) combiners: &'static [&'static str],
    /// How many neighbouring threads can exchange those values by shuffles.
    pub(crate) shuffle_width: usize,
}

impl ThreadGroups {
    /// The threads in each group.
    pub(crate) fn size(&self, x: &ShaderTensor) -> usize {
        let vec4s_per_thread = (BYTES_PER_THREAD / x.vec4_bytes()).max(4);
        self.size_for(vec4s_per_thread, x)
    }

    /// Ends a shader that reads the rows of `x`.
    pub(crate) fn dispatch(self, builder: ShaderBuilder<'_>, x: &ShaderTensor) -> Result<Shader> {
        self.dispatch_groups_of(self.size(x), builder, x)
    }

    /// Ends a shader that reads the rows of `x` several times, through `row_cache.wgsl`.
    pub(crate) fn dispatch_with_cache(
        self,
        mut builder: ShaderBuilder<'_>,
        x: &ShaderTensor,
    ) -> Result<Shader> {
        let group_size = self.size_for(CACHED_PER_THREAD, x);
        let steps = self.length.div_ceil(4 * group_size);
        builder.include(wgsl!("row_cache"));
        builder.constant("CACHED_VEC4S", if steps <= MAX_CACHED { steps } else { 0 });
        self.dispatch_groups_of(group_size, builder, x)
    }

    /// The threads in each group, if each should have about this many vec4s.
    pub(crate) fn size_for(&self, vec4s_per_thread: usize, x: &ShaderTensor) -> usize {
        let largest = if has_dense_rows(x) {
            THREADS
        } else {
            THREADS / ROWS_PER_LINE
        };
        let wanted = self.length.div_ceil(4 * vec4s_per_thread);
        wanted.next_power_of_two().min(largest)
    }

    /// Ends a shader whose groups have this size, which is a power of two up to a whole workgroup.
    pub(crate) fn dispatch_groups_of(
        &self,
        group_size: usize,
        mut builder: ShaderBuilder<'_>,
        x: &ShaderTensor,
    ) -> Result<Shader> {
        // Only along dense rows are the threads of a group neighbours.
        let lanes = if has_dense_rows(x) {
            group_size.min(self.shuffle_width)
        } else {
            1
        };
        builder.include(wgsl!("thread_groups"));
        builder.variable("COMBINERS", self.combiners.to_vec());
        builder.constant("GROUP_SIZE", group_size);
        builder.constant("LANES", lanes);
        builder.flag("DENSE_ROWS", has_dense_rows(x));
        builder.size("rows", self.rows);
        builder.size("length", x.extent(1));
        builder.longest_loop(self.passes * self.length.div_ceil(4 * group_size));
        builder.dispatch(self.rows.div_ceil(THREADS / group_size))
    }
}

/// Whether neighbouring threads should take the same row. They take neighbouring rows only if those are neighbours
/// in memory, and there are enough of them.
fn has_dense_rows(x: &ShaderTensor) -> bool {
    !x.is_dense_along(0) || x.extent(0) < ROWS_PER_LINE
}
