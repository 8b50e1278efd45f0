//! Turns a rewritten graph into a plan: resolves views, uploads weights, and prepares kernels.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_graph::{Graph, Node, Op, Origin, Source, ValueId};
use kernscope_profiler::{Activity, Fate, SourceNode};
use kernscope_registry::{Buffer, Input};
use kernscope_tensor::{Result, error};
use rayon::prelude::*;

use super::residents::Resident;
use super::slots::{self, Lifetime};
use super::{Place, Plan, Scheduled};
use crate::engine::{Engine, Kernels};
use crate::rewrite::why_unfused;
use crate::step::{self, Step};
use crate::verdicts::Verdict;

/// A view of some data. Until slots are assigned, [`Place::Slot`] numbers the temporaries.
type Located = (Place, Input);

/// A step before its kernel is chosen.
struct Draft<'g> {
    op: Op,
    inputs: Vec<Located>,
    temporaries: Vec<usize>,
    /// The node that it comes from. Only the copy of a captured view that is an output has none.
    node: Option<&'g Node>,
}

struct Planner<'a> {
    engine: &'a Arc<Engine>,
    graph: &'a Graph,
    located: HashMap<ValueId, Located>,
    fixed: Vec<Buffer>,
    residents: Vec<Arc<Resident>>,
    draws: usize,
    verdict: Verdict,
    temporaries: Vec<Lifetime>,
    drafts: Vec<Draft<'a>>,
}

pub(super) fn build(engine: &Arc<Engine>, kernels: &Kernels, graph: &Graph) -> Result<Plan> {
    let mut planner = Planner {
        engine,
        graph,
        located: HashMap::new(),
        fixed: Vec::new(),
        residents: Vec::new(),
        draws: 0,
        verdict: None,
        temporaries: Vec::new(),
        drafts: Vec::new(),
    };
    for id in graph.schedule() {
        planner.add(&graph[id])?;
    }
    let outputs = graph
        .outputs()
        .iter()
        .map(|&output| planner.output(output))
        .collect::<Result<Vec<_>>>()?;
    planner.finish(kernels, outputs)
}

impl<'a> Planner<'a> {
    fn add(&mut self, node: &'a Node) -> Result<()> {
        let inputs = node
            .inputs
            .iter()
            .map(|&input| self.locate(input))
            .collect::<Result<Vec<_>>>()?;
        let outputs = if let (Op::View(view), [input]) = (&node.op, &inputs[..]) {
            let (place, data) = match view.apply(&input.1.layout)? {
                Some(_) => input.clone(),
                None => self.copy(input.clone(), Some(node)),
            };
            let layout = view
                .apply(&data.layout)?
                .ok_or_else(|| error!(Invalid, "a dense tensor has no view"))?;
            vec![(place, Input::new(data.dtype, layout))]
        } else {
            let outputs = node
                .outputs
                .iter()
                .map(|&output| Input::dense(self.graph.ty(output)))
                .collect();
            self.draft(node.op.clone(), inputs, outputs, Some(node))
        };
        self.located
            .extend(node.outputs.iter().copied().zip(outputs));
        Ok(())
    }

    /// An output is dense, so that its copy, if it needs one, is a step that the profile shows.
    fn output(&mut self, value: ValueId) -> Result<Located> {
        let mut located = self.locate(value)?;
        if !located.1.layout.is_contiguous() {
            located = self.copy(located, self.graph.producer(value));
        }
        if let Place::Slot(temporary) = located.0 {
            self.temporaries[temporary].last_use = None;
        }
        Ok(located)
    }

    fn locate(&mut self, value: ValueId) -> Result<Located> {
        if let Some(located) = self.located.get(&value) {
            return Ok(located.clone());
        }
        let mut view = Input::dense(self.graph.ty(value));
        let place = match self.graph.origin(value) {
            Origin::Input(index) => Place::Input(*index),
            Origin::Constant(weight) => {
                let resident = self.engine.residents.get(self.engine, weight)?;
                self.residents.push(resident.clone());
                self.fix(resident.buffer.clone())
            }
            Origin::Captured(tensor) => {
                let stored = self.engine.stored(tensor)?;
                view.layout = stored.layout.clone();
                self.verdict = self
                    .engine
                    .verdicts
                    .join([&self.verdict, &stored.verdict], None);
                self.fix(stored.buffer.clone())
            }
            Origin::Entropy => {
                self.draws += 1;
                Place::Drawn(self.draws - 1)
            }
            _ => {
                return Err(error!(
                    Invalid,
                    "the graph uses a value before it is computed"
                ));
            }
        };
        let located = (place, view);
        self.located.insert(value, located.clone());
        Ok(located)
    }

    fn fix(&mut self, buffer: Buffer) -> Place {
        self.fixed.push(buffer);
        Place::Fixed(self.fixed.len() - 1)
    }

    fn copy(&mut self, input: Located, node: Option<&'a Node>) -> Located {
        let dense = Input::dense(&input.1.ty());
        self.draft(Op::COPY, vec![input], vec![dense], node)
            .swap_remove(0)
    }

    fn draft(
        &mut self,
        op: Op,
        inputs: Vec<Located>,
        outputs: Vec<Input>,
        node: Option<&'a Node>,
    ) -> Vec<Located> {
        let step = self.drafts.len();
        let first = self.temporaries.len();
        for (place, _) in &inputs {
            if let Place::Slot(temporary) = *place
                && let Some(last_use) = &mut self.temporaries[temporary].last_use
            {
                *last_use = step;
            }
        }
        let lifetime = |output: &Input| Lifetime {
            size: output.ty().bytes(),
            written: step,
            last_use: Some(step),
        };
        self.temporaries.extend(outputs.iter().map(lifetime));
        self.drafts.push(Draft {
            op,
            inputs,
            temporaries: (first..self.temporaries.len()).collect(),
            node,
        });
        (first..).map(Place::Slot).zip(outputs).collect()
    }

    fn sources(&self, draft: &Draft<'_>) -> Vec<&'a Source> {
        draft
            .node
            .iter()
            .flat_map(|node| &node.sources)
            .map(|&source| &self.graph.sources()[source])
            .collect()
    }

    /// Prepares each distinct call once, all in parallel, since that is where shaders are compiled.
    fn prepare(&self, kernels: &Kernels) -> Result<Vec<Step>> {
        let call = |draft: &Draft<'_>| {
            (
                draft.op.clone(),
                draft.inputs.iter().map(|input| input.1.clone()).collect(),
            )
        };
        let distinct: HashSet<(Op, Vec<Input>)> = self.drafts.iter().map(call).collect();
        let prepare =
            |call: (Op, Vec<Input>)| (call.clone(), self.engine.prepare(kernels, call.0, call.1));
        let prepare_all = || distinct.into_par_iter().map(prepare).collect();
        let prepared: HashMap<_, _> = self
            .engine
            .profiler
            .activity(Activity::Compile, prepare_all);
        let unfused = |draft: &Draft<'_>| why_unfused(self.graph, &kernels.registry, draft.node?);
        let step = |draft| match &prepared[&call(draft)] {
            Ok(step) => Ok(step.for_nodes(&self.sources(draft)).unfused(unfused(draft))),
            Err(error) => Err(error
                .clone()
                .at(step::place(draft.op.name(), &self.sources(draft)))),
        };
        self.drafts.iter().map(step).collect()
    }

    /// The input that a step could update in place. The result must be an output, whose slot no other takes over.
    fn overwritable(&self, draft: &Draft<'_>) -> Option<usize> {
        let (Op::DynamicUpdateSlice { .. }, Some(node)) = (&draft.op, draft.node) else {
            return None;
        };
        let &Origin::Input(input) = self.graph.origin(node.inputs[0]) else {
            return None;
        };
        let is_output = self.temporaries[draft.temporaries[0]].last_use.is_none();
        (is_output && self.graph.uses(node.inputs[0]) == 1).then_some(input)
    }

    fn fates(&self) -> Vec<SourceNode> {
        let sources = self.graph.sources();
        let first_guess = |source: &Source| match (source.folded, source.recorded) {
            (true, _) => Fate::Folded,
            (false, true) => Fate::Dead,
            (false, false) => Fate::View,
        };
        let mut fates: Vec<_> = sources.iter().map(first_guess).collect();
        for id in self.graph.schedule() {
            self.graph[id]
                .sources
                .iter()
                .for_each(|&source| fates[source] = Fate::View);
        }
        for (step, draft) in self.drafts.iter().enumerate() {
            for &source in draft.node.iter().flat_map(|node| &node.sources) {
                match &mut fates[source] {
                    Fate::Ran(steps) => steps.push(step),
                    fate => *fate = Fate::Ran(vec![step]),
                }
            }
        }
        sources
            .iter()
            .zip(fates)
            .map(|(source, fate)| SourceNode::new(&source.name, &source.operator, fate))
            .collect()
    }

    fn finish(self, kernels: &Kernels, outputs: Vec<Located>) -> Result<Plan> {
        let steps = self.prepare(kernels)?;
        let source_nodes = self.fates();
        let slots = slots::assign(&self.temporaries, steps.len());
        let in_slot = |place| match place {
            Place::Slot(temporary) => Place::Slot(slots.of_temporary[temporary]),
            other => other,
        };
        let schedule = |((step, draft), vacates): ((Step, &Draft<'_>), _)| Scheduled {
            step,
            inputs: draft.inputs.iter().map(|input| in_slot(input.0)).collect(),
            outputs: draft
                .temporaries
                .iter()
                .map(|&temporary| slots.of_temporary[temporary])
                .collect(),
            overwrites: self.overwritable(draft),
            vacates,
            caller: draft
                .node
                .filter(|node| node.sources.is_empty())
                .map(|node| node.caller),
        };
        Ok(Plan {
            engine: self.engine.clone(),
            inputs: self
                .graph
                .inputs()
                .iter()
                .map(|&input| self.graph.ty(input).clone())
                .collect(),
            steps: steps
                .into_iter()
                .zip(&self.drafts)
                .zip(slots.vacated_by_step)
                .map(schedule)
                .collect(),
            outputs: outputs
                .into_iter()
                .map(|(place, view)| (in_slot(place), view))
                .collect(),
            slot_sizes: slots.sizes,
            fixed: self.fixed,
            _residents: self.residents,
            draws: self.draws,
            verdict: self.verdict,
            source_nodes,
        })
    }
}
