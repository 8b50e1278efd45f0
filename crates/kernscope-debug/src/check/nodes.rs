//! The check node by node: which node makes a bad value, and how far that gets.
//!
//! Most nodes are cleared by the statistics of their results, which the device gathers. Only a node that has a value
//! which is not finite, or that depends on a fault, is read back and tracked element by element.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kernscope_graph::{Arg, Function, Op, OpKind, TensorStatistics};
use kernscope_profiler::layer_path;
use kernscope_tensor::{DType, DataId, Result, Scalar};

use super::dependence::{Levels, number_at};
use super::evidence;
use super::fault::Fault;
use super::history::{Doubt, FaultId, History};
use super::marks::{self, Mark};
use super::tracker::{Taint, Tracked, Tracker};
use crate::diagnosis::{Finding, FindingKind, StepSummary};
use crate::masks::MASKED;
use crate::op_properties;
use crate::walk::{Held, NodeRun, Observer, WalkNode};
use crate::wording::quoted;

/// The faults that are followed through one node. Each costs a pass over the node's tensors.
const MAX_FOLLOWED: usize = 32;

/// The observer of a check's walk.
#[derive(Default)]
pub(super) struct Examiner {
    /// Whether finite masks are tracked too. That costs a read of every tensor that has one.
    tracks_finite_masks: bool,
    /// Whether a new -Inf was found that may be only a finite mask which has overflowed.
    pub(super) needs_finite_masks: bool,
    tracker: Arc<Tracker>,
    faults: Vec<Fault>,
    pub(super) summaries: Vec<StepSummary>,
    pub(super) seen: HashMap<String, SeenNode>,
    /// The faults by name, kind and doubt, so that a node in a loop is reported once.
    reported: HashMap<(String, FindingKind, Option<Doubt>), FaultId>,
    /// The statistics of weights, by the id of their data and their type.
    weights: HashMap<(DataId, DType), TensorStatistics>,
}

/// What a node gave when it ran alone.
#[derive(Default)]
pub(super) struct SeenNode {
    /// The number of nodes that ran before it.
    pub(super) position: usize,
    /// The statistics of those of its results that were not finite.
    pub(super) non_finite: Vec<TensorStatistics>,
    /// Whether it made a bad value or was given one.
    pub(super) has_fault: bool,
}

/// What is known of a tensor.
#[derive(Clone, Default)]
pub(super) struct TensorNote {
    statistics: TensorStatistics,
    /// It is `None` if every infinity is a mask, and every other element plain.
    marks: Option<Levels>,
    taint: Taint,
    /// The faults whose NaNs or infinities it still holds.
    carried: BTreeSet<FaultId>,
}

impl Observer for Examiner {
    type Note = TensorNote;

    fn given(&mut self, name: &str, value: &Held) -> Result<TensorNote> {
        let Held::Constant(weight) = value else {
            return self.examine_given(FindingKind::Input, name, value, value.statistics()?);
        };
        let key = (weight.data_id(), weight.dtype());
        let statistics = match self.weights.get(&key) {
            Some(&statistics) => statistics,
            None => value.statistics()?,
        };
        self.weights.insert(key, statistics);
        self.examine_given(FindingKind::Weight, name, value, statistics)
    }

    fn node(
        &mut self,
        node: &WalkNode<'_>,
        inputs: &[TensorNote],
    ) -> Result<(NodeRun, Vec<TensorNote>)> {
        let run = node.run()?;
        let mut outputs = Vec::new();
        for output in &run.outputs {
            outputs.push(TensorNote {
                statistics: output.statistics()?,
                ..TensorNote::default()
            });
        }

        let is_tainted = inputs.iter().any(|input| !input.taint.is_empty());
        let reads_floats = node.inputs.iter().any(|input| input.ty().dtype.is_float());
        if run.computes_nothing() && !reads_floats && !is_tainted {
            // It is a constant that is written as a node.
            for (note, output) in outputs.iter_mut().zip(&run.outputs) {
                *note =
                    self.examine_given(FindingKind::Weight, node.name(), output, note.statistics)?;
            }
        } else if is_tainted || !is_cleared_by_statistics(inputs, &run, &outputs) {
            self.track(node, &run, inputs, &mut outputs)?;
        }
        self.record(node, &run, inputs, &outputs);
        Ok((run, outputs))
    }

    fn steers(&mut self, note: &TensorNote) {
        self.tracker.note_steering(&note.taint);
    }
}

impl Examiner {
    pub(super) fn tracking_finite_masks() -> Self {
        Self {
            tracks_finite_masks: true,
            ..Self::default()
        }
    }

    /// Notes which faults the model's outputs depend on.
    pub(super) fn examine_outputs(&mut self, outputs: &[(String, TensorNote)]) {
        let histories = self.tracker.histories.lock();
        for (name, note) in outputs {
            for (&id, tainted) in &note.taint {
                let is_overflow = histories[id].doubt == Some(Doubt::Overflow);
                let has_only_its_infinities = is_overflow
                    || (note.statistics.nans.count + note.statistics.positive.count == 0
                        && note.marks_among(tainted).all(|mark| mark == Mark::Doubtful));
                if histories[id].is_mask() && has_only_its_infinities {
                    continue;
                }
                let fault = &mut self.faults[id];
                fault.affects_output = true;
                if is_overflow || note.carried.contains(&id) {
                    fault.reaches.get_or_insert_with(|| name.clone());
                }
            }
        }
    }

    pub(super) fn take_faults(&mut self) -> Vec<(Fault, History)> {
        let histories = self.tracker.histories.lock().clone();
        self.faults.drain(..).zip(histories).collect()
    }

    /// Examines an input or a weight, as `kind` says.
    fn examine_given(
        &mut self,
        kind: FindingKind,
        name: &str,
        value: &Held,
        statistics: TensorStatistics,
    ) -> Result<TensorNote> {
        let mut note = TensorNote {
            statistics,
            ..TensorNote::default()
        };
        let has_nan_or_positive = statistics.nans.count + statistics.positive.count > 0;
        let has_numbers = statistics.range.is_some_and(|range| range != (0.0, 0.0));
        let has_doubtful_mask = statistics.negative.count > 0 && has_numbers;
        let may_have_finite_mask = self.tracks_finite_masks && magnitude(&statistics) >= MASKED;
        if !(has_nan_or_positive || has_doubtful_mask || may_have_finite_mask) {
            return Ok(note);
        }

        let tensor = value.to_host()?;
        let is_constant = kind == FindingKind::Weight;
        let doubt = if is_constant {
            Doubt::Constant
        } else {
            Doubt::Input
        };
        // A constant with no finite value may be a bound or a marker. Among numbers, only -Inf can be meant.
        let is_bound = is_constant && statistics.range.is_none();
        let marks = marks::of_given(&tensor, is_constant)?.map(|at, level| {
            let mark = match number_at(&tensor, at) {
                number if number.is_finite() => Mark::from_level(level),
                f64::NEG_INFINITY if has_numbers => Mark::Doubtful,
                f64::NEG_INFINITY => Mark::Mask,
                f64::INFINITY if is_bound => Mark::Doubtful,
                _ => Mark::Carried,
            };
            mark as u8
        })?;
        for (mark, doubt) in [
            (Mark::Carried, is_bound.then_some(doubt)),
            (Mark::Doubtful, Some(doubt)),
        ] {
            let elements = marks.map(|_, level| u8::from(level == mark as u8))?;
            if elements.max() > 0 {
                let mut finding = evidence::locate(kind, name, "", &tensor, &elements);
                finding.message.push('.');
                // Its first reader is filled in later.
                finding.nodes.clear();
                let id = self.report(finding, 0, doubt);
                note.add_fault(id, elements)?;
            }
        }
        note.marks = Some(marks);
        Ok(note)
    }

    /// Follows each element through a node, and reports the bad values that it makes.
    fn track(
        &mut self,
        node: &WalkNode<'_>,
        run: &NodeRun,
        input_notes: &[TensorNote],
        output_notes: &mut [TensorNote],
    ) -> Result<()> {
        let followed = self.faults_to_follow(node, input_notes);
        let mut inputs = Vec::new();
        for (input, note) in node.inputs.iter().zip(input_notes) {
            let mut tracked = note.tracked(input)?;
            tracked.taint.retain(|id, _| followed.contains(id));
            inputs.push(tracked);
        }
        let results = run.outputs.iter().map(Held::to_host);
        let outputs = self
            .tracker
            .explain_node(node, &inputs, results.collect::<Result<_>>()?)?;

        let was_carried = |id: &FaultId| input_notes.iter().any(|note| note.carried.contains(id));
        for (result, (output, note)) in outputs.iter().zip(&mut *output_notes).enumerate() {
            note.taint = output.taint.clone();
            note.marks = self.marks_to_keep(&output.marks)?;
            for (id, tainted) in &output.taint {
                if was_carried(id) && note.marks_among(tainted).any(|mark| mark >= Mark::Doubtful) {
                    note.carried.insert(*id);
                }
            }
            let mut made = Vec::new();
            for (kind, elements) in output.new_bad_values()? {
                made.push((kind, elements, None));
            }
            let overflowed = output.overflowed_masks()?;
            if overflowed.max() > 0 {
                made.push((FindingKind::Inf, overflowed, Some(Doubt::Overflow)));
            }
            for (kind, elements, doubt) in made {
                let shape = output.value.shape();
                let mut finding =
                    evidence::locate(kind, node.name(), node.operator(), &output.value, &elements);
                let values = inputs.iter().map(|input| &input.value);
                let elementwise_shape = run
                    .ops()
                    .all(op_properties::keeps_positions)
                    .then_some(shape);
                evidence::add_inputs(
                    &mut finding,
                    node.input_names().zip(values),
                    elementwise_shape,
                )?;
                let id = self.report(finding, result, doubt);
                note.add_fault(id, elements)?;
                if doubt.is_some() {
                    // Later nodes see a mask, which they may absorb without blame.
                    note.carried.remove(&id);
                }

                let has_large_input = input_notes
                    .iter()
                    .any(|input| magnitude(&input.statistics) >= MASKED);
                self.needs_finite_masks |= note.statistics.negative.count > 0 && has_large_input;
            }
        }

        // Constants from computed inputs show that a node wants only a shape, which is not where values end.
        let wants_only_shape =
            run.outputs.iter().all(Held::is_constant) && !node.inputs.iter().all(Held::is_constant);
        for id in followed {
            let fault = &mut self.faults[id];
            let is_used = output_notes.iter().any(|note| note.taint.contains_key(&id));
            let is_carried = output_notes.iter().any(|note| note.carried.contains(&id));
            if !is_used && !wants_only_shape {
                fault.dropped_in = Some(node.name().to_owned());
            } else if is_used && was_carried(&id) && !is_carried {
                fault.absorbed_in = Some(node.name().to_owned());
            }
        }
        Ok(())
    }

    /// The faults on which a node's inputs depend. The node becomes the first reader of those that have none.
    fn faults_to_follow(
        &mut self,
        node: &WalkNode<'_>,
        inputs: &[TensorNote],
    ) -> BTreeSet<FaultId> {
        let all: BTreeSet<_> = inputs.iter().flat_map(|note| note.taint.keys()).collect();
        let mut histories = self.tracker.histories.lock();
        let mut followed = BTreeSet::new();
        for &id in all {
            let finding = &mut self.faults[id].finding;
            if finding.nodes.is_empty() {
                finding.message += &format!("\nIts first reader is {}.", quoted(node.name()));
                finding.nodes = vec![node.name().to_owned()];
                finding.layer = layer_path(node.name()).join("/");
            }
            if followed.len() < MAX_FOLLOWED || histories[id].doubt.is_some() {
                followed.insert(id);
            } else {
                histories[id].is_lost = true;
            }
        }
        followed
    }

    /// The marks of a node's result as later nodes see them, unless they follow from the values.
    fn marks_to_keep(&self, marks: &Levels) -> Result<Option<Levels>> {
        let kept = marks.map(|_, level| match Mark::from_level(level) {
            Mark::New => Mark::Carried as u8,
            Mark::Overflowed => Mark::Mask as u8,
            Mark::Fill | Mark::FiniteMask if !self.tracks_finite_masks => Mark::Plain as u8,
            _ => level,
        })?;
        let is_implied = |&level: &u8| matches!(Mark::from_level(level), Mark::Plain | Mark::Mask);
        if kept.as_slice().iter().all(is_implied) {
            Ok(None)
        } else {
            Ok(Some(kept))
        }
    }

    fn report(&mut self, finding: Finding, result: usize, doubt: Option<Doubt>) -> FaultId {
        let key = (finding.node.clone(), finding.kind, doubt);
        *self.reported.entry(key).or_insert_with(|| {
            self.faults
                .push(Fault::new(finding, result, self.seen.len()));
            self.tracker.histories.lock().push(History::new(doubt));
            self.faults.len() - 1
        })
    }

    fn record(
        &mut self,
        node: &WalkNode<'_>,
        run: &NodeRun,
        inputs: &[TensorNote],
        outputs: &[TensorNote],
    ) {
        let position = self.seen.len();
        let seen = self.seen.entry(node.name().to_owned()).or_insert(SeenNode {
            position,
            ..SeenNode::default()
        });
        seen.has_fault |= inputs.iter().chain(outputs).any(TensorNote::has_bad_values);
        for (output, note) in run.outputs.iter().zip(outputs) {
            if !note.statistics.is_finite() {
                seen.non_finite.push(note.statistics);
            }
            if output.ty().dtype.is_float() {
                let nodes = vec![node.name().to_owned()];
                let summary =
                    StepSummary::new(node.operator(), nodes, output.ty(), &note.statistics);
                self.summaries.push(summary);
            }
        }
    }
}

impl TensorNote {
    fn add_fault(&mut self, id: FaultId, elements: Levels) -> Result<()> {
        // In a loop, the tensor can already depend on the same fault of an earlier iteration.
        let elements = match self.taint.get(&id) {
            Some(earlier) => earlier.join(&elements)?,
            None => elements,
        };
        self.taint.insert(id, elements);
        self.carried.insert(id);
        Ok(())
    }

    fn has_bad_values(&self) -> bool {
        let greatest = self.marks.as_ref().map(Levels::max);
        greatest == Some(Mark::Carried as u8)
    }

    /// The marks of the elements that have a level above 0. Masks may be given as plain.
    fn marks_among<'a>(&'a self, elements: &'a Levels) -> impl Iterator<Item = Mark> + 'a {
        let marks = self.marks.as_ref().map(Levels::as_slice);
        let levels = elements.as_slice().iter().enumerate();
        levels
            .filter(|&(_, &level)| level > 0)
            .map(move |(at, _)| marks.map_or(Mark::Plain, |marks| Mark::from_level(marks[at])))
    }

    /// Reads the tensor back, and joins it to what is known of its elements.
    fn tracked(&self, value: &Held) -> Result<Tracked> {
        let value = value.to_host()?;
        let marks = match &self.marks {
            Some(marks) => marks.clone(),
            None if self.statistics.is_finite() => {
                Levels::filled(value.shape(), Mark::Plain as u8)?
            }
            None => marks::by_value(&value, |number| {
                if number.is_finite() {
                    Mark::Plain
                } else {
                    Mark::Mask
                }
            })?,
        };
        Ok(Tracked {
            value,
            marks,
            taint: self.taint.clone(),
        })
    }
}

/// Whether the statistics alone show that a node whose inputs depend on no fault gives only numbers and masks.
fn is_cleared_by_statistics(inputs: &[TensorNote], run: &NodeRun, outputs: &[TensorNote]) -> bool {
    let has_marks = inputs.iter().any(|input| input.marks.is_some());
    if outputs.iter().all(|output| output.statistics.is_finite()) {
        let may_hand_on_marks = outputs
            .iter()
            .any(|output| magnitude(&output.statistics) >= MASKED);
        return !(has_marks && may_hand_on_marks);
    }

    // Adding a mask to scores is the common case. If their finite values cannot overflow, each infinity is the mask's.
    let has_mask = inputs.iter().any(|input| !input.statistics.is_finite());
    if has_marks || !has_mask || !run.ops().all(only_moves_or_adds_inputs) {
        return false;
    }
    let greatest_sum: f64 = inputs
        .iter()
        .map(|input| magnitude(&input.statistics))
        .sum();
    run.outputs.iter().zip(outputs).all(|(output, note)| {
        // A folded node has no kernels to tell what it did.
        !output.is_constant()
            && note.statistics.nans.count == 0
            && Scalar::Float(greatest_sum).fits(output.ty().dtype)
    })
}

/// Whether no finite result of the op can be greater than the magnitudes of its inputs together.
fn only_moves_or_adds_inputs(op: &Op) -> bool {
    let Op::Map(expr) = op else {
        return op.kind() == OpKind::Movement;
    };
    match expr.terms() {
        [] => true,
        [term] if term.function == Function::Select => true,
        [term] if matches!(term.function, Function::Add | Function::Sub) => term
            .args
            .iter()
            .all(|argument| matches!(argument, Arg::Input(_))),
        _ => false,
    }
}

/// The greatest magnitude among a tensor's finite values.
fn magnitude(statistics: &TensorStatistics) -> f64 {
    let (least, greatest) = statistics.range.unwrap_or((0.0, 0.0));
    least.abs().max(greatest.abs())
}
