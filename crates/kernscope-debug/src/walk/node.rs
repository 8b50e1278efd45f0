//! One node of a walk, which an observer can run on any inputs, any number of times.

use std::sync::Arc;

use kernscope_graph::{Op, Value, Visit, Visitor};
use kernscope_registry::Call;
use kernscope_runtime::{Engine, PlanCache, PlanOptions, Selection, Watched, Watcher};
use kernscope_tensor::{Result, error};
use parking_lot::Mutex;

use super::Held;
use crate::case::flatten;
use crate::seeded::{SEED, Seeded};

pub(crate) struct Node<'a> {
    pub(super) visit: &'a Visit<'a>,
    pub(super) engine: &'a Arc<Engine>,
    pub(super) options: &'a PlanOptions,
    /// Every tensor among its inputs.
    pub(crate) inputs: Vec<Held>,
    /// The node of the main graph that this one is inside, if it is not one itself.
    pub(crate) outermost: Option<String>,
}

/// How a run of a node departs from the model's own options.
#[derive(Clone, Default)]
pub(crate) struct Setting {
    /// Whether it is kept in `f32`, if not as the options have it.
    pub(crate) in_f32: Option<bool>,
    /// Whether it draws other random numbers than every other run does.
    pub(crate) is_reseeded: bool,
    pub(crate) watcher: Option<Watcher>,
}

/// The result of running a node.
pub(crate) struct Ran {
    /// Every tensor among its outputs.
    pub(crate) outputs: Vec<Held>,
    pub(super) groups: Vec<Value<()>>,
    /// Its kernels. It has none if it was folded, or only changed a shape.
    pub(crate) calls: Vec<Arc<Call>>,
    pub(crate) is_random: bool,
}

impl Node<'_> {
    pub(crate) fn name(&self) -> &str {
        self.visit.name
    }

    pub(crate) fn operator(&self) -> &str {
        self.visit.operator
    }

    /// One for each of the inputs.
    pub(crate) fn input_names(&self) -> impl Iterator<Item = &str> {
        flatten(self.visit.input_names, self.visit.inputs).map(|(name, _)| name)
    }

    /// For each of the outputs, its name if it is a single tensor of the main graph.
    pub(crate) fn output_names(&self, ran: &Ran) -> Vec<Option<&str>> {
        let name = |(index, group): (usize, &Value<()>)| {
            let is_named = self.outermost.is_none() && matches!(group, Value::Tensor(()));
            vec![
                self.visit
                    .output_names
                    .get(index)
                    .filter(|_| is_named)
                    .map(String::as_str);
                group.tensors().len()
            ]
        };
        ran.groups.iter().enumerate().flat_map(name).collect()
    }

    /// Runs it as the walk has come to it.
    pub(crate) fn run(&self) -> Result<Ran> {
        self.run_on(&self.inputs, Setting::default())
    }

    pub(crate) fn run_on(&self, inputs: &[Held], setting: Setting) -> Result<Ran> {
        let mut options = self.options.clone();
        if let Some(in_f32) = setting.in_f32 {
            options.keep_f32 = if in_f32 {
                Selection::all()
            } else {
                Selection::default()
            };
        }
        let calls = Arc::new(Mutex::new(Vec::new()));
        let watcher = {
            let calls = calls.clone();
            move |step: &Watched<'_>| {
                calls.lock().push(step.call.clone());
                setting
                    .watcher
                    .as_ref()
                    .map_or(Ok(()), |watcher| watcher(step))
            }
        };
        let computed = |input: &Held| {
            if let Held::Computed(x) = input {
                Value::from(x)
            } else {
                Value::Absent
            }
        };
        let on_device: Vec<_> = inputs.iter().map(computed).collect();

        let mut known = Vec::new();
        let mut groups = Vec::new();
        let mut is_random = false;
        let plans = PlanCache::new(self.engine.clone(), options);
        let run = plans.watch(Arc::new(watcher), &on_device, |recorder, stand_ins| {
            let enter = |(input, stand_in): (&Held, &Value)| match input {
                Held::Known(value) => recorder.weight("", value.clone()),
                Held::Computed(_) => stand_in.clone().into_tensor(),
            };
            let tensors = inputs
                .iter()
                .zip(stand_ins)
                .map(enter)
                .collect::<Result<Vec<_>>>()?;
            let inputs = regroup(self.visit.inputs, tensors.into_iter())?;
            let mut visit = *self.visit;
            visit.inputs = &inputs;
            let seeded = Seeded::new(recorder, SEED + u64::from(setting.is_reseeded));
            let outputs = seeded.node(&visit)?;
            is_random = seeded.has_drawn();
            groups = outputs.iter().map(|output| output.map(|_| ())).collect();
            let tensors = outputs.iter().flat_map(Value::tensors);
            known = tensors
                .clone()
                .map(|output| recorder.constant_value(output))
                .collect();
            Ok(tensors
                .zip(&known)
                .map(|(x, known)| {
                    if known.is_some() {
                        Value::Absent
                    } else {
                        x.into()
                    }
                })
                .collect())
        })?;

        let hold = |(known, computed): (Option<_>, Value)| match known {
            Some(value) => Ok(Held::Known(value)),
            None => computed.into_tensor().map(Held::Computed),
        };
        let outputs = known
            .into_iter()
            .zip(run.outputs)
            .map(hold)
            .collect::<Result<_>>()?;
        let calls = std::mem::take(&mut *calls.lock());
        Ok(Ran {
            outputs,
            groups,
            calls,
            is_random,
        })
    }
}

impl Ran {
    /// Whether it was folded, or did nothing but lay out its inputs anew.
    pub(crate) fn computes_nothing(&self) -> bool {
        self.calls.iter().all(|call| *call.op() == Op::COPY)
    }
}

/// Puts tensors into values of the same kinds and lengths as `groups`.
pub(super) fn regroup<T, U>(
    groups: &[Value<T>],
    mut tensors: impl Iterator<Item = U>,
) -> Result<Vec<Value<U>>> {
    let mut next = |_: &T| {
        tensors
            .next()
            .ok_or_else(|| error!(Invalid, "a node has too few tensors"))
    };
    groups
        .iter()
        .map(|group| group.try_map(&mut next))
        .collect()
}
