//! The activations of a recurrent layer, which may differ between its directions.

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, ensure};

use crate::lower::OnnxNode;
use crate::lower::named_activation::Activation;

pub(super) struct Activations {
    /// For each role in the cell, the activation of the first direction and that of the last.
    roles: Vec<[Activation; 2]>,
    clip: Option<f32>,
}

impl Activations {
    /// `defaults` names one activation for each role.
    pub(super) fn new(node: &OnnxNode, directions: usize, defaults: &[&str]) -> Result<Self> {
        let roles = defaults.len();
        let given = node
            .texts("activations")?
            .map(|names| names.iter().map(String::as_str).collect());
        let names: Vec<_> = given.unwrap_or_else(|| defaults.repeat(directions));
        // RNN's default names both directions, and files repeat it for a layer that has one.
        let suits = [roles * directions, roles * 2].contains(&names.len());
        ensure!(
            suits,
            "it has {} activations, but takes {}",
            names.len(),
            roles * directions
        );

        let list = |name| {
            node.floats(name)
                .map(|factors| factors.unwrap_or_default().iter().copied())
        };
        let mut factors = [list("activation_alpha")?, list("activation_beta")?];
        // Each activation takes the next alpha and the next beta, if it needs them.
        let mut all = Vec::new();
        for name in names {
            all.push(Activation::new(name, |index| factors[index].next())?);
        }
        let roles = (0..roles)
            .map(|role| [all[role], all[(directions - 1) * roles + role]])
            .collect();
        Ok(Self {
            roles,
            clip: node.float("clip")?,
        })
    }

    /// Applies a role's activation to `[directions, ...]`.
    pub(super) fn apply(&self, role: usize, x: &Tensor) -> Result<Tensor> {
        let [first, last] = self.roles[role];
        if first == last {
            return first.apply(x);
        }
        let forward = first.apply(&x.slice(0, ..1)?)?;
        let backward = last.apply(&x.slice(0, 1..)?)?;
        Tensor::concat(&[&forward, &backward], 0)
    }

    /// Like [`Activations::apply`], for the sum that enters a gate, which is what the layer clips.
    pub(super) fn gate(&self, role: usize, sum: &Tensor) -> Result<Tensor> {
        match self.clip {
            Some(clip) => self.apply(role, &sum.clamp(-clip, clip)?),
            None => self.apply(role, sum),
        }
    }
}
