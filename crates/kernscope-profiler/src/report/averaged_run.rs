//! Lays a run out anew with its kernels' averaged times.
//!
//! As a coarse clock reads one run, most kernels take no time and a few take a whole step. Here each gets its
//! average, and starts where its timestamp puts it or else when the kernel before it ends.

use crate::time::milliseconds;
use crate::{Interval, Profile, Record, Time, TreeNode};

/// The run with new intervals on the GPU. `own_times` has each kernel's time without the kernels nested in it.
pub(super) fn lay_out(run: &Profile, own_times: &[Time]) -> Profile {
    let mut averaged = run.clone();
    let mut placer = KernelPlacer {
        kernels: &mut averaged.kernels,
        own_times,
        busy_until_ms: 0.0,
        scopes: Vec::new(),
    };
    placer.place_all(&run.tree);

    let spans = averaged.spans.iter_mut();
    let scope_spans = spans.filter(|span| span.activity.is_none());
    for (span, interval) in scope_spans.zip(placer.scopes) {
        span.gpu = interval;
    }
    averaged
}

struct KernelPlacer<'a> {
    kernels: &'a mut [Record],
    own_times: &'a [Time],
    busy_until_ms: f64,
    /// The interval of each scope, in the order in which they started.
    scopes: Vec<Option<Interval>>,
}

impl KernelPlacer<'_> {
    /// Returns the interval that the nodes cover, unless none of them ran on the GPU.
    fn place_all(&mut self, nodes: &[TreeNode]) -> Option<Interval> {
        let place = |node: &TreeNode| match node.kernel {
            Some(index) => self.place_kernel(index, &node.children),
            None => self.place_scope(&node.children),
        };
        nodes.iter().filter_map(place).reduce(Interval::extended_to)
    }

    fn place_scope(&mut self, children: &[TreeNode]) -> Option<Interval> {
        let index = self.scopes.len();
        self.scopes.push(None);
        self.scopes[index] = self.place_all(children);
        self.scopes[index]
    }

    fn place_kernel(&mut self, index: usize, children: &[TreeNode]) -> Option<Interval> {
        let nested = self.place_all(children);
        let Some(as_read) = self.kernels[index].gpu else {
            return nested;
        };
        let own = Interval {
            start_ms: as_read.start_ms.max(self.busy_until_ms),
            duration_ms: self.own_times[index].gpu().map_or(0.0, milliseconds),
        };
        self.busy_until_ms = own.end_ms();
        let whole = nested.map_or(own, |nested| nested.extended_to(own));
        self.kernels[index].gpu = Some(whole);
        Some(whole)
    }
}
