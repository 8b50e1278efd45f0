//! Runs a node's ops on the host, and follows each element through them.
//!
//! The device has already given the node's results. This second run tells which of their elements are masks, which
//! are newly bad, and which depend on an earlier fault.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kernscope_graph::{
    Arg, Builder, Caller, Expr, Op, Reading, Tensor, Value, View, Visit, Visitor, builder,
};
use kernscope_tensor::{HostTensor, Result, TensorType, error};
use parking_lot::Mutex;

use super::dependence::{Levels, number_at, spread};
use super::history::{Doubt, FaultId, History};
use super::marks::{self, Mark};
use crate::case::unless_refused;
use crate::diagnosis::FindingKind;
use crate::seeded::{SEED, Seeded};
use crate::walk::WalkNode;

/// For each fault, the elements of a tensor that depend on it. Those have the level 1, and there is at least one.
pub(super) type Taint = BTreeMap<FaultId, Levels>;

/// A tensor's value, and what is known of each element.
#[derive(Clone)]
pub(super) struct Tracked {
    pub(super) value: HostTensor,
    pub(super) marks: Levels,
    pub(super) taint: Taint,
}

/// What tracked tensors belong to.
#[derive(Default)]
pub(super) struct Tracker {
    /// One for each fault.
    pub(super) histories: Mutex<Vec<History>>,
}

impl Tracker {
    /// Explains the results that the device gave for a node.
    pub(super) fn explain_node(
        self: &Arc<Self>,
        node: &WalkNode<'_>,
        inputs: &[Tracked],
        results: Vec<HostTensor>,
    ) -> Result<Vec<Tracked>> {
        self.explain(inputs, results, |tensors| {
            let visitor = TrackingVisitor {
                tracker: self,
                in_f32: node.is_kept_in_f32(),
            };
            let outputs = node.lower(&Seeded::new(&visitor, SEED), tensors)?;
            Ok(outputs.iter().flat_map(Value::tensors).cloned().collect())
        })
    }

    /// Explains the results that the device gave for one op.
    pub(super) fn explain_op(
        self: &Arc<Self>,
        op: &Op,
        inputs: &[Tracked],
        results: Vec<HostTensor>,
    ) -> Result<Vec<Tracked>> {
        self.explain(inputs, results, |tensors| {
            op.clone().apply(&Vec::from_iter(&tensors))
        })
    }

    /// Notes that the elements which depend on these faults decide a shape or a branch.
    pub(super) fn note_steering(&self, taint: &Taint) {
        let mut histories = self.histories.lock();
        for &fault in taint.keys() {
            histories[fault].steers = true;
        }
    }

    /// The device's values count, since the host may round in another way, or lack the fault of a kernel.
    fn explain(
        self: &Arc<Self>,
        inputs: &[Tracked],
        results: Vec<HostTensor>,
        compute: impl FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tracked>> {
        let tensors = inputs.iter().map(|input| self.tensor(input.clone()));
        let on_host = unless_refused(compute(tensors.collect()))?.unwrap_or_default();
        let mut explained = Vec::new();
        for (index, result) in results.into_iter().enumerate() {
            let tracked = match on_host.get(index) {
                Some(tensor) if tensor.shape() == result.shape() => self.open(tensor)?.clone(),
                _ => depending_on_all(inputs, &result)?,
            };
            explained.push(Tracked {
                marks: marks::settle(&tracked.marks, &result)?,
                taint: tracked.taint,
                value: result,
            });
        }
        Ok(explained)
    }

    fn tensor(self: &Arc<Self>, tracked: Tracked) -> Tensor {
        builder::tensor(tracked.value.ty().clone(), self.clone(), tracked)
    }

    fn open<'t>(&self, tensor: &'t Tensor) -> Result<&'t Tracked> {
        builder::handle(tensor, self)
            .ok_or_else(|| error!(Invalid, "{} is not of this node", tensor.ty()))
    }

    /// Applies an expression one function at a time, since each has its own rule for marks and dependence.
    fn apply_terms(&self, expr: &Expr, inputs: &[Tracked], ty: &TensorType) -> Result<Tracked> {
        let mut term_results: Vec<Tracked> = Vec::new();
        for term in expr.terms() {
            let mut arguments = Vec::new();
            for argument in &term.args {
                arguments.push(match *argument {
                    Arg::Input(index) => inputs[index].clone(),
                    Arg::Term(index) => term_results[index].clone(),
                    Arg::Constant(value, dtype) => {
                        let scalar = TensorType::new(dtype, []);
                        Tracked::constant(HostTensor::from_scalars(scalar, [value])?)?
                    }
                });
            }
            let in_order: Vec<_> = (0..arguments.len()).map(Arg::Input).collect();
            let op = Op::Map(Expr::new(term.function, in_order));
            term_results.push(self.apply_primitive(&op, &arguments)?.swap_remove(0));
        }
        // An input that the expression does not use can still widen the result.
        let result = term_results.last().unwrap_or(&inputs[0]);
        let broadcast = Op::View(View::Broadcast(ty.shape.clone()));
        if *result.value.shape() == ty.shape {
            Ok(result.clone())
        } else {
            let mut outputs = self.apply_primitive(&broadcast, std::slice::from_ref(result))?;
            Ok(outputs.swap_remove(0))
        }
    }

    fn apply_primitive(&self, op: &Op, inputs: &[Tracked]) -> Result<Vec<Tracked>> {
        let values: Vec<_> = inputs.iter().map(|input| input.value.clone()).collect();
        let input_marks: Vec<_> = inputs.iter().map(|input| input.marks.clone()).collect();
        let mut outputs = Vec::new();
        for value in kernscope_cpu::evaluate(op, &values)? {
            let mut output = Tracked {
                marks: marks::of_result(op, &values, &input_marks, &value)?,
                taint: Taint::new(),
                value,
            };
            for fault in faults_in(inputs) {
                let tainted = self.spread_taint(fault, op, inputs, &output)?;
                if tainted.max() > 0 {
                    output.taint.insert(fault, tainted);
                }
            }
            outputs.push(output);
        }
        Ok(outputs)
    }

    /// The elements of an op's output that depend on one fault.
    fn spread_taint(
        &self,
        fault: FaultId,
        op: &Op,
        inputs: &[Tracked],
        output: &Tracked,
    ) -> Result<Levels> {
        // A doubtful value does no harm where its infinities are used properly, but all that else depends on it does.
        const INFINITY: u8 = 1;
        const DERIVED: u8 = 2;
        let doubt = self.histories.lock()[fault].doubt;
        let is_doubtful = doubt.is_some();
        let mut levels = Vec::new();
        for input in inputs {
            levels.push(match input.taint.get(&fault) {
                None => Levels::filled(input.value.shape(), 0)?,
                Some(tainted) if is_doubtful => tainted.map(|at, level| match level {
                    0 => 0,
                    _ if input.mark(at) == Mark::Doubtful => INFINITY,
                    _ => DERIVED,
                })?,
                Some(tainted) => tainted.clone(),
            });
        }
        let values: Vec<_> = inputs.iter().map(|input| input.value.clone()).collect();
        let tainted = spread(op, &values, &levels, output.value.shape())?;
        if !is_doubtful {
            return Ok(tainted);
        }

        let history = &mut self.histories.lock()[fault];
        let is_proper_use = history.note_use(op);
        if doubt == Some(Doubt::Overflow) {
            // Only the infinities themselves are followed. What a node makes of them is judged as for any mask.
            return tainted.map(|at, level| {
                let is_mask = matches!(output.mark(at), Mark::Overflowed | Mark::Mask);
                u8::from(level > 0 && is_mask)
            });
        }
        history.has_masked |= output.marks.max() == Mark::New as u8;
        tainted.map(|at, level| {
            // A NaN that follows from a mask is the fault of the node that makes it.
            let is_blamed_on_node = output.mark(at) == Mark::New;
            let is_unharmed = is_proper_use && number_at(&output.value, at).is_finite();
            match level {
                INFINITY if is_blamed_on_node || is_unharmed => 0,
                _ => level.min(1),
            }
        })
    }
}

impl Tracked {
    /// A constant that a lowering has written, and that is therefore meant.
    fn constant(value: HostTensor) -> Result<Self> {
        Ok(Self {
            marks: marks::of_given(&value, true)?,
            taint: Taint::new(),
            value,
        })
    }

    fn mark(&self, index: usize) -> Mark {
        Mark::from_level(self.marks.as_slice()[index])
    }

    /// The elements in which a finite mask has just overflowed.
    pub(super) fn overflowed_masks(&self) -> Result<Levels> {
        self.marks
            .map(|_, level| u8::from(level == Mark::Overflowed as u8))
    }

    /// The elements that are new NaNs and those that are new infinities, as far as there are any.
    pub(super) fn new_bad_values(&self) -> Result<Vec<(FindingKind, Levels)>> {
        let mut found = Vec::new();
        for kind in [FindingKind::Nan, FindingKind::Inf] {
            let elements = self.marks.map(|at, level| {
                let is_of_kind =
                    || number_at(&self.value, at).is_nan() == (kind == FindingKind::Nan);
                u8::from(level == Mark::New as u8 && is_of_kind())
            })?;
            if elements.max() > 0 {
                found.push((kind, elements));
            }
        }
        Ok(found)
    }
}

fn faults_in(tensors: &[Tracked]) -> BTreeSet<FaultId> {
    let faults = tensors.iter().flat_map(|tensor| tensor.taint.keys());
    faults.copied().collect()
}

/// What must be assumed of a result that the host cannot compute, such as that of a user's op with no reference.
fn depending_on_all(inputs: &[Tracked], result: &HostTensor) -> Result<Tracked> {
    let greatest_mark = inputs.iter().map(|input| input.marks.max()).max();
    let inherited = greatest_mark.filter(|&level| Mark::from_level(level) >= Mark::Mask);
    let mut taint = Taint::new();
    if result.shape().elements() > 0 {
        for fault in faults_in(inputs) {
            taint.insert(fault, Levels::filled(result.shape(), 1)?);
        }
    }
    Ok(Tracked {
        value: result.clone(),
        marks: Levels::filled(result.shape(), inherited.unwrap_or(Mark::Plain as u8))?,
        taint,
    })
}

impl Builder for Tracker {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], caller: Caller) -> Result<Vec<Tensor>> {
        let input_types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        let output_types = op.infer(&input_types)?;
        if op.is_composite() {
            return Ok(vec![op.decompose(inputs, caller)?]);
        }

        let mut tracked = Vec::new();
        for input in inputs {
            tracked.push(self.open(input)?.clone());
        }
        let outputs = match &op {
            Op::Map(expr) => vec![self.apply_terms(expr, &tracked, &output_types[0])?],
            _ => self.apply_primitive(&op, &tracked)?,
        };
        Ok(outputs
            .into_iter()
            .map(|output| self.tensor(output))
            .collect())
    }

    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor> {
        Ok(self.tensor(Tracked::constant(value)?))
    }

    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        Box::pin(std::future::ready(self.read_blocking(tensor, caller)))
    }

    fn read_blocking(self: Arc<Self>, tensor: &Tensor, _: Caller) -> Result<HostTensor> {
        let tracked = self.open(tensor)?;
        self.note_steering(&tracked.taint);
        Ok(tracked.value.clone())
    }

    fn records(&self) -> bool {
        true
    }
}

/// Lowers one node onto a [`Tracker`].
struct TrackingVisitor<'a> {
    tracker: &'a Arc<Tracker>,
    in_f32: bool,
}

impl Visitor for TrackingVisitor<'_> {
    fn weight(&self, _: &str, value: HostTensor) -> Result<Tensor> {
        self.tracker.clone().constant(value)
    }

    /// [`Seeded`] replaces these bits by those that the device got.
    fn entropy(&self) -> Result<Tensor> {
        self.weight("", HostTensor::new(&[0_u32; 2], [2])?)
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        (visit.lower)(self, visit.inputs, self.in_f32)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.node(visit)
    }
}
