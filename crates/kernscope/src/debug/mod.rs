//! Checks, comparisons, reductions and repairs of ONNX models.

mod repair;
mod reproducer;
mod subject;

use std::sync::Arc;

use kernscope_debug::{Case, DebugOptions, Diagnosis, Reference, RepairOptions, TokenContest};
use kernscope_graph::{Tensor, Value};
use kernscope_tensor::{ErrorKind, Result};
pub use repair::{Repair, RepairFigures};
pub use reproducer::Reproducer;
use subject::OnnxSubject;

use crate::model::Model;

/// Debugging. `docs/debugging.md` is the guide. The inputs are those of [`Model::run`] or [`Model::run_values`].
impl Model {
    /// Names the nodes that make a NaN or an infinity, and the inputs and weights that hold one.
    ///
    /// It gathers statistics on the device: of each step of the real, fused plan, and then of each node as
    /// it runs alone in its declared types. A bad value that cannot affect an output is listed in
    /// [`Diagnosis::harmless`], and is no finding.
    ///
    /// ```
    /// use kernscope::{DebugOptions, Device, FindingKind, Model, ModelOptions};
    ///
    /// # let file: &[u8] = b"\x08\x08\x3a\x2f\x0a\x0f\x0a\x01x\x12\x01y\x22\x07Softmax\x5a\x17\x0a\x01x\x12\x12\
    /// #     \x0a\x10\x08\x01\x12\x0c\x0a\x06\x12\x04rows\x0a\x02\x08\x03\x62\x03\x0a\x01y\x42\x02\x10\x11";
    /// // The file holds one Softmax node, and this row is masked entirely.
    /// let device = Device::best();
    /// let model = Model::from_bytes(&device, file, &ModelOptions::new())?;
    /// let x = device.tensor(&[f32::NEG_INFINITY; 3], [1, 3])?;
    ///
    /// let diagnosis = model.check(&[("x", &x)], &DebugOptions::new())?;
    /// assert_eq!(diagnosis.findings[0].kind, FindingKind::Nan);
    /// println!("{diagnosis}");
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn check(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        self.with_case(inputs, |case, _| case.check(options))
    }

    /// Names the nodes whose own error, apart from what they inherit, is more than rounding explains.
    ///
    /// Against [`Reference::F32`] it ranks the nodes by the accuracy that they lose. If the model breaks,
    /// [`Diagnosis::keep_f32`] has the patterns for [`ModelOptions::keep_f32`](crate::ModelOptions::keep_f32)
    /// that repair it.
    ///
    /// Ask [`Diagnosis::passed`] for the verdict, since an output that could not be judged is no finding.
    pub fn compare(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
        reference: &Reference,
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        let mut diagnosis = self.with_case(inputs, |case, _| case.compare(reference, options))?;
        match self.source_nodes(inputs) {
            Ok(nodes) => diagnosis.source_nodes = nodes,
            // Wrong values can end the real plan early. The comparison explains them, and needs no graph for that.
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) => {}
            Err(error) => return Err(error),
        }
        Ok(diagnosis)
    }

    /// Names the layers for which this language model picks one token, where `reference` picks another.
    ///
    /// The reference may be another file, such as the one that this was quantised from, and on another device. Each
    /// model's inputs are those of the same whole sequence. It takes a run for each layer.
    pub fn blame(
        &self,
        inputs: &[(&str, &Tensor)],
        reference: &Self,
        reference_inputs: &[(&str, &Tensor)],
        contest: TokenContest<'_>,
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        self.with_case(inputs, |case, _| {
            reference.with_case(reference_inputs, |exact, _| {
                case.blame(exact, contest, options)
            })
        })
    }

    /// Shrinks the model and its inputs to the least that still shows its first finding, if it has one.
    ///
    /// With no `reference`, that is the first of a comparison with the CPU backend, or else of a check.
    pub fn reduce(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
        reference: Option<&Reference>,
        options: &DebugOptions,
    ) -> Result<Option<Reproducer>> {
        self.with_case(inputs, |case, subject| {
            match case.reduce(subject, reference, options)? {
                Some(reduced) => Reproducer::new(self, subject, reduced).map(Some),
                None => Ok(None),
            }
        })
    }

    /// Makes a file in mixed precision that is right in any runtime, with casts around the nodes that need `f32`.
    ///
    /// It repairs a model that is in half precision, and converts one in `f32` that was loaded with
    /// [`Precision::F16`](crate::Precision::F16). The nodes of [`ModelOptions::keep_f32`](crate::ModelOptions::keep_f32)
    /// stay in `f32` in any case. The file is checked on these inputs, both fused and node by node.
    ///
    /// ```no_run
    /// use kernscope::{Device, Model, ModelOptions, Precision, RepairOptions};
    ///
    /// let device = Device::best();
    /// let options = ModelOptions::new().precision(Precision::F16);
    /// let model = Model::load_with(&device, "model.onnx", &options)?;
    /// let x = device.tensor(&[300.0_f32, -400.0], [1, 2])?;
    ///
    /// let repair = model.repair(&[("x", &x)], &RepairOptions::new())?;
    /// repair.save("fixed.onnx")?;
    /// println!("{repair}");
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn repair(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
        options: &RepairOptions,
    ) -> Result<Repair> {
        let inputs: Vec<(_, Value)> = inputs
            .iter()
            .map(|(name, value)| (*name, value.clone().into()))
            .collect();
        // Tensors that were kept to be looked at are no outputs of the file.
        let file = self.0.onnx.file()?;
        let subject = OnnxSubject {
            model: Arc::new(kernscope_onnx::Model::from_file(&file)?),
            custom_ops: self.0.device.custom_ops(),
        };
        let case = Case::new(&subject, &self.0.plans, self.named_inputs(&inputs)?);
        Repair::new(self, &case, &inputs, options)
    }

    fn named_inputs(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
    ) -> Result<Vec<(String, Value)>> {
        let ports = self.inputs().iter().chain(self.overridable_inputs());
        let names = ports.map(|port| port.name.clone());
        Ok(names.zip(self.in_order(inputs)?).collect())
    }

    /// Does some work on this model and these inputs as the debugger sees them.
    fn with_case<T>(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
        work: impl FnOnce(&Case<'_>, &OnnxSubject) -> Result<T>,
    ) -> Result<T> {
        let named_inputs = self.named_inputs(inputs)?;
        let subject = OnnxSubject {
            model: self.0.onnx.clone(),
            custom_ops: self.0.device.custom_ops(),
        };
        work(&Case::new(&subject, &self.0.plans, named_inputs), &subject)
    }
}
