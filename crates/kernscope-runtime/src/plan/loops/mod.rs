//! Replays the plan of a loop's body, once for each trip.

mod counters;
mod values;

use std::collections::HashSet;
use std::sync::Arc;

use kernscope_graph::{
    LoopCondition, NodeId, RecordedLoop, Recorder, Tensor, Value, ValueId, Visit, Visitor,
    check_visits,
};
use kernscope_tensor::{Error, HostTensor, Result, TensorType};
use values::TripValues;

use super::build::build;
use super::progress::Progress;
use super::replay::Plan;
use crate::engine::{self, Engine, Kernels};
use crate::options::PlanOptions;

/// A stack joins this many entries at a time, since each holds a buffer until then.
const ENTRIES_PER_CONCAT: usize = 100;

/// The plan of a loop, which holds for any number of trips.
pub(super) struct LoopPlan {
    recorded: RecordedLoop,
    /// The nodes of the body that the host computes, at the start of each trip.
    counting_nodes: Vec<NodeId>,
    /// The plan of all other nodes, and the values of the body that are its inputs and its outputs.
    plan: Arc<Plan>,
    plan_inputs: Vec<ValueId>,
    plan_outputs: Vec<ValueId>,
    kernels: Arc<Kernels>,
}

impl LoopPlan {
    pub(super) fn new(
        engine: &Arc<Engine>,
        kernels: &Arc<Kernels>,
        options: &PlanOptions,
        recorded: RecordedLoop,
    ) -> Result<Self> {
        let body = &recorded.body;
        let counting_nodes = counters::counting_nodes(&recorded);
        let counted: HashSet<_> = counting_nodes
            .iter()
            .flat_map(|&id| body[id].outputs.iter().copied())
            .collect();
        let mut plan_outputs = body.outputs().to_vec();
        plan_outputs.retain(|&output| {
            let is_input = body.inputs().contains(&output);
            !is_input && !counted.contains(&output) && body.stored_value(output).is_none()
        });
        let (on_device, plan_inputs) = body.extract(&plan_outputs, &counted);
        Ok(Self {
            plan: Arc::new(build(engine, kernels, options, on_device)?),
            recorded,
            counting_nodes,
            plan_inputs,
            plan_outputs,
            kernels: kernels.clone(),
        })
    }

    /// The types of the segment's inputs.
    pub(super) fn input_types(&self) -> impl Iterator<Item = &TensorType> {
        let inputs = self.recorded.segment_inputs();
        inputs.iter().map(|&input| self.recorded.body.ty(input))
    }

    /// Names the loop's node in an error.
    pub(super) fn locate(&self, error: Error) -> Error {
        let source = self.recorded.source.as_ref();
        error.at(engine::place("Loop", source.as_slice()))
    }

    /// Makes all the trips, and returns the loop's results.
    pub(super) fn run(&self, inputs: &[Tensor], progress: &mut Progress) -> Result<Vec<Tensor>> {
        let recorded = &self.recorded;
        let mut values = TripValues::new(recorded, inputs);
        values.carry(&recorded.starts)?;
        let max_trips = match recorded.max_trips {
            Some(count) => values.item(count, progress)?,
            None => i64::MAX,
        };

        let mut stacks = vec![Vec::new(); recorded.entries().len()];
        for trip in 0..max_trips {
            let has_condition = recorded.condition != LoopCondition::Ignored;
            if has_condition && !values.item::<bool>(recorded.carried()[0], progress)? {
                break;
            }
            if trip == 1 && recorded.condition != LoopCondition::Changing {
                self.check_length(max_trips)?;
            }
            progress.count_visits(self.visits_per_trip())?;
            self.run_trip(trip, &mut values, progress)?;
            for (parts, &entry) in stacks.iter_mut().zip(recorded.entries()) {
                parts.push(values.on_device(entry, progress)?);
                if (trip as usize + 1).is_multiple_of(ENTRIES_PER_CONCAT) {
                    let singles = parts.split_off(parts.len() - ENTRIES_PER_CONCAT);
                    parts.push(self.concat(&singles, progress)?);
                }
            }
            values.carry(recorded.next_carried())?;
        }

        let mut results = Vec::new();
        for &carried in recorded.carried() {
            results.push(values.on_device(carried, progress)?);
        }
        for (parts, &entry) in stacks.iter().zip(recorded.entries()) {
            results.push(self.finish_stack(parts, recorded.body.ty(entry), progress)?);
        }
        Ok(results)
    }

    fn visits_per_trip(&self) -> usize {
        self.recorded.body.sources().len().max(1)
    }

    /// Refuses at once a loop that is too long, and that nothing will stop early.
    fn check_length(&self, trips: i64) -> Result<()> {
        let visits = (trips as usize).saturating_mul(self.visits_per_trip());
        check_visits(visits).map_err(|error| match trips {
            i64::MAX => error.at("it never ends"),
            _ => error.at(format_args!("it runs {trips} times")),
        })
    }

    fn run_trip(
        &self,
        trip: i64,
        values: &mut TripValues<'_>,
        progress: &mut Progress,
    ) -> Result<()> {
        let body = &self.recorded.body;
        values.set_on_host(self.recorded.trip_number(), HostTensor::new(&[trip], [])?);
        for &id in &self.counting_nodes {
            let node = &body[id];
            let mut inputs = Vec::new();
            for &input in &node.inputs {
                inputs.push(values.on_host(input, progress)?);
            }
            let outputs = kernscope_cpu::evaluate(&node.op, &inputs).map_err(|error| {
                let sources = node.sources.iter().map(|&index| &body.sources()[index]);
                error.at(engine::place(node.op.name(), &Vec::from_iter(sources)))
            })?;
            for (&output, value) in node.outputs.iter().zip(outputs) {
                values.set_on_host(output, value);
            }
        }

        let mut inputs = Vec::new();
        for &input in &self.plan_inputs {
            inputs.push(values.on_device(input, progress)?);
        }
        let outputs = progress.run_plan(&self.plan, &inputs)?;
        for (&output, tensor) in self.plan_outputs.iter().zip(outputs) {
            values.set_on_device(output, tensor);
        }
        Ok(())
    }

    fn finish_stack(
        &self,
        parts: &[Tensor],
        entry: &TensorType,
        progress: &mut Progress,
    ) -> Result<Tensor> {
        if !parts.is_empty() {
            return self.concat(parts, progress);
        }
        let empty = TensorType::new(entry.dtype, entry.shape.with(0, 0));
        let engine = &self.plan.engine;
        engine.upload(&HostTensor::from_bytes(empty, Vec::new())?)
    }

    /// Joins parts of a stack. That takes a plan of one step, so that profiles and watchers see it as the loop's.
    fn concat(&self, parts: &[Tensor], progress: &mut Progress) -> Result<Tensor> {
        let recorder = Recorder::without_folding();
        let mut placeholders = Vec::new();
        for part in parts {
            placeholders.push(recorder.input(part.ty().clone())?);
        }
        let lower = |_: &dyn Visitor, _: &[Value], _| {
            Ok(vec![
                Tensor::concat(&Vec::from_iter(&placeholders), 0)?.into(),
            ])
        };
        let joined = match &self.recorded.source {
            Some(source) => {
                let visit = Visit::new(&source.name, &source.operator, &[], &lower);
                recorder.node(&visit.with_details(&source.details))?
            }
            None => lower(&recorder, &[], false)?,
        };
        let graph = recorder.finish(joined[0].tensors())?;
        let plan = build(
            &self.plan.engine,
            &self.kernels,
            &PlanOptions::default(),
            graph,
        )?;
        Ok(progress.run_plan(&Arc::new(plan), parts)?.swap_remove(0))
    }
}
