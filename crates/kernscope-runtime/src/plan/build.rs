//! Turns a graph into a plan: optimises it, resolves views, uploads weights, and prepares kernels.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_graph::{Graph, Node, NodeSource, Op, Origin, ValueId, View, Weight};
use kernscope_platform::threads;
use kernscope_profiler::{Activity, Fate};
use kernscope_registry::{Buffer, Input};
use kernscope_tensor::{Result, bail, error};

use super::replay::{Located, Place, Plan, PlannedStep};
use super::slots::{self, Lifetime};
use crate::engine::{self, DeferredError, Engine, Kernels, Step, StepKey};
use crate::options::PlanOptions;
use crate::rewrite::{self, Reasons};

const VIEW_NEEDS_COPY: &str = "a reshape or an output needs this view as a dense copy";

/// A step before its kernel is chosen. Until slots are assigned, [`Place::Slot`] numbers the temporaries.
struct DraftStep<'g> {
    op: Op,
    inputs: Vec<Located>,
    /// The temporaries that it writes.
    outputs: Vec<usize>,
    /// The node that it comes from. Only the copy of a captured view that is an output has none.
    node: Option<&'g Node>,
}

struct Planner<'a> {
    engine: &'a Arc<Engine>,
    graph: &'a Graph,
    reasons: Reasons,
    located: HashMap<ValueId, Located>,
    weights: Vec<&'a Weight>,
    captured: Vec<Buffer>,
    captured_error: DeferredError,
    random_draws: usize,
    temporaries: Vec<Lifetime>,
    drafts: Vec<DraftStep<'a>>,
}

pub(super) fn build(
    engine: &Arc<Engine>,
    kernels: &Kernels,
    options: &PlanOptions,
    mut graph: Graph,
) -> Result<Plan> {
    let reasons = rewrite::optimise(&mut graph, &kernels.registry, options)?;
    let mut planner = Planner {
        engine,
        graph: &graph,
        reasons,
        located: HashMap::new(),
        weights: Vec::new(),
        captured: Vec::new(),
        captured_error: None,
        random_draws: 0,
        temporaries: Vec::new(),
        drafts: Vec::new(),
    };
    for id in graph.schedule() {
        planner.add_node(&graph[id])?;
    }
    let outputs = graph
        .outputs()
        .iter()
        .map(|&output| planner.add_output(output))
        .collect::<Result<Vec<_>>>()?;
    planner.finish(kernels, outputs)
}

impl DraftStep<'_> {
    fn key(&self) -> StepKey {
        let views = self.inputs.iter().map(|input| input.view.clone());
        (self.op.clone(), views.collect())
    }

    /// The positions of the inputs that are weights.
    fn weights(&self) -> Vec<usize> {
        let is_weight = |&at: &usize| matches!(self.inputs[at].place, Place::Weight(_));
        (0..self.inputs.len()).filter(is_weight).collect()
    }
}

/// Drafting the steps.
impl<'a> Planner<'a> {
    fn add_node(&mut self, node: &'a Node) -> Result<()> {
        let mut inputs = node
            .inputs
            .iter()
            .map(|&input| self.locate(input))
            .collect::<Result<Vec<_>>>()?;
        let outputs = if let Op::View(view) = &node.op {
            vec![self.add_view(node, view, inputs.swap_remove(0))?]
        } else {
            let dense = |&output: &ValueId| Input::dense(self.graph.ty(output));
            let outputs = node.outputs.iter().map(dense).collect();
            self.add_step(node.op.clone(), inputs, outputs, Some(node))
        };
        self.located
            .extend(node.outputs.iter().copied().zip(outputs));
        Ok(())
    }

    /// A view is only another layout, unless it is a reshape that needs its input dense.
    fn add_view(&mut self, node: &'a Node, view: &View, mut data: Located) -> Result<Located> {
        let mut layout = view.apply(&data.view.layout)?;
        if layout.is_none() {
            data = self.add_copy(data, Some(node));
            layout = view.apply(&data.view.layout)?;
        }
        data.view.layout = layout.ok_or_else(|| error!(Invalid, "a dense tensor has no view"))?;
        Ok(data)
    }

    /// An output is dense, so that its copy, if it needs one, is a step that the profile shows.
    fn add_output(&mut self, value: ValueId) -> Result<Located> {
        let mut located = self.locate(value)?;
        if !located.view.layout.is_contiguous() {
            located = self.add_copy(located, self.graph.producer(value));
        }
        if let Place::Slot(temporary) = located.place {
            self.temporaries[temporary].last_use = None;
        }
        Ok(located)
    }

    fn add_copy(&mut self, input: Located, node: Option<&'a Node>) -> Located {
        let dense = Input::dense(&input.view.ty());
        self.add_step(Op::COPY, vec![input], vec![dense], node)
            .swap_remove(0)
    }

    fn add_step(
        &mut self,
        op: Op,
        inputs: Vec<Located>,
        outputs: Vec<Input>,
        node: Option<&'a Node>,
    ) -> Vec<Located> {
        let step = self.drafts.len();
        for input in &inputs {
            if let Place::Slot(temporary) = input.place
                && let Some(last_use) = &mut self.temporaries[temporary].last_use
            {
                *last_use = step;
            }
        }
        let mut temporaries = Vec::new();
        let mut located = Vec::new();
        for view in outputs {
            let temporary = self.temporaries.len();
            self.temporaries.push(Lifetime {
                size: view.ty().bytes(),
                written: step,
                last_use: Some(step),
            });
            temporaries.push(temporary);
            located.push(Located {
                place: Place::Slot(temporary),
                view,
            });
        }
        self.drafts.push(DraftStep {
            op,
            inputs,
            outputs: temporaries,
            node,
        });
        located
    }

    /// Where a value lies. One that no node computes gets its place when it is first used.
    fn locate(&mut self, value: ValueId) -> Result<Located> {
        if let Some(located) = self.located.get(&value) {
            return Ok(located.clone());
        }
        let mut view = Input::dense(self.graph.ty(value));
        let place = match self.graph.origin(value) {
            Origin::Input(index) => Place::Input(*index),
            Origin::Constant(weight) => {
                self.weights.push(weight);
                Place::Weight(self.weights.len() - 1)
            }
            Origin::Captured(tensor) => {
                let stored = self.engine.stored(tensor)?;
                view.layout = stored.layout.clone();
                self.captured_error = self
                    .engine
                    .deferred
                    .join([&self.captured_error, &stored.error]);
                self.captured.push(stored.buffer.clone());
                Place::Captured(self.captured.len() - 1)
            }
            Origin::Entropy => {
                self.random_draws += 1;
                Place::Random(self.random_draws - 1)
            }
            Origin::Node(_) => bail!(Invalid, "the graph uses a value before it is computed"),
        };
        let located = Located { place, view };
        self.located.insert(value, located.clone());
        Ok(located)
    }
}

/// Making the plan of the drafts.
impl<'a> Planner<'a> {
    fn finish(self, kernels: &Kernels, mut outputs: Vec<Located>) -> Result<Plan> {
        // A browser has no threads for us, but compiles in the background, and can do so while the weights go up.
        if cfg!(target_family = "wasm") {
            self.start_compiling(kernels);
        }
        let weights = self.engine.upload_weights(&self.weights)?;
        let steps = self.prepare_steps(kernels)?;
        let slots = slots::assign(&self.temporaries, steps.len());
        let in_slot = |place| match place {
            Place::Slot(temporary) => Place::Slot(slots.of_temporary[temporary]),
            other => other,
        };

        let mut planned = Vec::with_capacity(steps.len());
        for ((step, draft), releases) in steps
            .into_iter()
            .zip(&self.drafts)
            .zip(slots.releases_by_step)
        {
            let node_from_code = draft.node.filter(|node| node.sources.is_empty());
            planned.push(PlannedStep {
                step,
                inputs: draft
                    .inputs
                    .iter()
                    .map(|input| in_slot(input.place))
                    .collect(),
                outputs: draft
                    .outputs
                    .iter()
                    .map(|&temporary| slots.of_temporary[temporary])
                    .collect(),
                overwrites: self.overwritable_input(draft),
                releases,
                caller: node_from_code.map(|node| node.caller),
            });
        }
        for output in &mut outputs {
            output.place = in_slot(output.place);
        }

        let type_of = |&input: &ValueId| self.graph.ty(input).clone();
        Ok(Plan {
            engine: self.engine.clone(),
            inputs: self.graph.inputs().iter().map(type_of).collect(),
            fates: self.fates(),
            weights,
            captured: self.captured,
            captured_error: self.captured_error,
            random_draws: self.random_draws,
            slot_sizes: slots.sizes,
            steps: planned,
            outputs,
        })
    }

    fn distinct_keys(&self) -> HashSet<StepKey> {
        self.drafts.iter().map(DraftStep::key).collect()
    }

    fn start_compiling(&self, kernels: &Kernels) {
        self.engine.profiler.activity(Activity::Compile, || {
            for key in self.distinct_keys() {
                kernels.start_compiling(key);
            }
        });
    }

    /// Prepares each distinct call once, all in parallel, since that is where shaders are compiled.
    fn prepare_steps(&self, kernels: &Kernels) -> Result<Vec<Step>> {
        let profiler = &self.engine.profiler;
        let distinct = self.distinct_keys();
        let prepare = |key: StepKey| (key.clone(), kernels.prepare(key, profiler));
        let prepare_all = || threads::map(distinct.into_iter().collect(), prepare);
        let prepared: HashMap<_, _> = profiler
            .activity(Activity::Compile, prepare_all)
            .into_iter()
            .collect();

        let step = |draft: &DraftStep<'_>| {
            let sources = self.sources(draft);
            match &prepared[&draft.key()] {
                Ok(step) => Ok(step.in_plan(&sources, draft.weights(), self.why_unfused(draft))),
                Err(error) => Err(error.clone().at(engine::place(draft.op.name(), &sources))),
            }
        };
        self.drafts.iter().map(step).collect()
    }

    fn sources(&self, draft: &DraftStep<'_>) -> Vec<&'a NodeSource> {
        let indices = draft.node.iter().flat_map(|node| &node.sources);
        indices.map(|&index| &self.graph.sources()[index]).collect()
    }

    fn why_unfused(&self, draft: &DraftStep<'_>) -> Option<String> {
        let node = draft.node?;
        match node.op {
            Op::View(_) => Some(VIEW_NEEDS_COPY.to_owned()),
            _ => self.reasons.get(&node.outputs[0]).cloned(),
        }
    }

    /// The input that a step could update in place. The result must be an output, whose slot no other takes over.
    fn overwritable_input(&self, draft: &DraftStep<'_>) -> Option<usize> {
        let Op::DynamicUpdateSlice(_) = draft.op else {
            return None;
        };
        let updated = draft.node?.inputs[0];
        let &Origin::Input(input) = self.graph.origin(updated) else {
            return None;
        };
        let is_output = self.temporaries[draft.outputs[0]].last_use.is_none();
        (is_output && self.graph.uses(updated) == 1).then_some(input)
    }

    /// What became of each source node.
    fn fates(&self) -> Vec<(NodeSource, Fate)> {
        let sources = self.graph.sources();
        let fate_with_no_live_node = |source: &NodeSource| {
            if source.folded {
                Fate::Folded
            } else if source.recorded {
                Fate::Dead
            } else {
                Fate::View
            }
        };
        let mut fates: Vec<_> = sources.iter().map(fate_with_no_live_node).collect();
        for id in self.graph.schedule() {
            for &source in &self.graph[id].sources {
                fates[source] = Fate::View;
            }
        }
        for (step, draft) in self.drafts.iter().enumerate() {
            for &source in draft.node.iter().flat_map(|node| &node.sources) {
                match &mut fates[source] {
                    Fate::Ran(steps) => steps.push(step),
                    fate => *fate = Fate::Ran(vec![step]),
                }
            }
        }
        sources.iter().cloned().zip(fates).collect()
    }
}
