//! The check node by node: which node makes a bad value, and how far that gets.

use std::collections::{BTreeSet, HashMap};

use kernscope_graph::TensorStatistics;
use kernscope_profiler::layer_path;
use kernscope_tensor::{HostTensor, Result, TensorType};

use super::evidence::{self, has};
use super::masks;
use crate::text::quoted;
use crate::walk::{Held, Node, Observer, Ran};
use crate::{Finding, FindingKind, StepSummary};

/// A finding whose consequences are being followed.
pub(super) struct Fault {
    pub(super) finding: Finding,
    /// The number of nodes that ran before it.
    pub(super) position: usize,
    /// The first output that it is in.
    pub(super) reaches: Option<String>,
    /// The last node that took it and did not pass it on.
    pub(super) vanishes_in: Option<String>,
}

#[derive(Default)]
pub(super) struct Examiner {
    pub(super) faults: Vec<Fault>,
    pub(super) summaries: Vec<StepSummary>,
    /// For each node, its position and those of its results that were not finite.
    pub(super) seen: HashMap<String, (usize, Vec<TensorStatistics>)>,
    /// A node in a loop is reported once.
    reported: HashMap<(String, FindingKind), usize>,
    /// The surveys of weights, by the address of the data, which is kept alive so that it stays unique.
    weights: HashMap<(usize, usize), (HostTensor, TensorStatistics)>,
}

#[derive(Clone, Default)]
pub(super) struct Note {
    survey: TensorStatistics,
    /// The faults from which its bad values stem.
    causes: BTreeSet<usize>,
    /// If it is a constant whose infinities or NaNs may be meant, the name of the weight that it comes from.
    suspect: Option<String>,
}

impl Observer for Examiner {
    type Note = Note;

    fn given(&mut self, name: &str, value: &Held) -> Result<Note> {
        let Held::Known(weight) = value else {
            let survey = value.survey()?;
            let is_bad = !survey.is_finite() && !masks::is_mask(&survey);
            let cause =
                is_bad.then(|| self.report_given(FindingKind::Input, name, value.ty(), &survey));
            return Ok(Note {
                survey,
                causes: cause.into_iter().collect(),
                suspect: None,
            });
        };
        let key = (weight.bytes().as_ptr().addr(), weight.bytes().len());
        let survey = self
            .weights
            .get(&key)
            .map_or_else(|| value.survey(), |known| Ok(known.1))?;
        self.weights.insert(key, (weight.clone(), survey));
        Ok(self.constant(name, value.ty(), survey))
    }

    fn node(&mut self, node: &Node<'_>, notes: &[Note]) -> Result<(Ran, Vec<Note>)> {
        let ran = node.run()?;
        let surveys = ran
            .outputs
            .iter()
            .map(Held::survey)
            .collect::<Result<Vec<_>>>()?;
        let causes = self.causes(node, notes, &ran, &surveys);
        let is_constant =
            ran.computes_nothing() && !node.inputs.iter().any(|x| x.ty().dtype.is_float());
        let suspect = notes
            .iter()
            .find_map(|note| note.suspect.clone())
            .filter(|_| ran.computes_nothing());

        let mut passed = Vec::new();
        for (output, &survey) in ran.outputs.iter().zip(&surveys) {
            if is_constant {
                passed.push(self.constant(node.name(), output.ty(), survey));
                continue;
            }
            let carried = causes
                .iter()
                .filter(|&&cause| has(&survey, self.faults[cause].finding.kind));
            let mut causes: BTreeSet<_> = carried.copied().collect();
            causes.extend(self.judge(node, notes, &ran, output.ty(), &survey)?);
            passed.push(Note {
                survey,
                causes,
                suspect: suspect.clone().filter(|_| !survey.is_finite()),
            });
        }
        // A node that wants only the shape of a bad tensor has not hidden anything.
        let hides = |cause: &&usize| {
            !ran.computes_nothing() && !passed.iter().any(|note| note.causes.contains(cause))
        };
        causes
            .iter()
            .filter(hides)
            .for_each(|&cause| self.faults[cause].vanishes_in = Some(node.name().to_owned()));
        self.record(node, &ran, &surveys);
        Ok((ran, passed))
    }
}

impl Examiner {
    pub(super) fn trace_to(&mut self, outputs: &[(String, Note)]) {
        for (name, note) in outputs {
            for &cause in &note.causes {
                self.faults[cause]
                    .reaches
                    .get_or_insert_with(|| name.clone());
            }
        }
    }

    /// Whether a node has made or passed on this kind of value, so that a step which holds it is no news.
    pub(super) fn explains(&self, node: &str, kind: FindingKind) -> bool {
        self.seen
            .get(node)
            .is_some_and(|(_, results)| results.iter().any(|result| has(result, kind)))
    }

    fn constant(&mut self, name: &str, ty: &TensorType, survey: TensorStatistics) -> Note {
        if masks::is_damaged(&survey) {
            let cause = self.report_given(FindingKind::Weight, name, ty, &survey);
            return Note {
                survey,
                causes: [cause].into(),
                suspect: None,
            };
        }
        Note {
            survey,
            causes: BTreeSet::new(),
            suspect: (!survey.is_finite()).then(|| name.to_owned()),
        }
    }

    /// The faults that reach a node, with those of the constants that only now turn out to be bad.
    fn causes(
        &mut self,
        node: &Node<'_>,
        notes: &[Note],
        ran: &Ran,
        outputs: &[TensorStatistics],
    ) -> BTreeSet<usize> {
        let mut causes: BTreeSet<_> = notes
            .iter()
            .flat_map(|note| &note.causes)
            .copied()
            .collect();
        let is_blameless = causes.is_empty() && !ran.computes_nothing();
        for (
            input,
            Note {
                survey, suspect, ..
            },
        ) in node.inputs.iter().zip(notes)
        {
            if let Some(name) = suspect
                .as_ref()
                .filter(|_| is_blameless && masks::does_harm(survey, ran, outputs))
            {
                causes.insert(self.report_given(FindingKind::Weight, name, input.ty(), survey));
            }
        }
        for &cause in &causes {
            let finding = &mut self.faults[cause].finding;
            if finding.nodes.is_empty() {
                finding.message += &format!("\nIts first reader is {}.", quoted(node.name()));
                (finding.nodes, finding.layer) = (
                    vec![node.name().to_owned()],
                    layer_path(node.name()).join("/"),
                );
            }
        }
        causes
    }

    /// The fault of the node itself, if this result shows one.
    fn judge(
        &mut self,
        node: &Node<'_>,
        notes: &[Note],
        ran: &Ran,
        ty: &TensorType,
        result: &TensorStatistics,
    ) -> Result<Option<usize>> {
        let surveys = notes.iter().map(|note| &note.survey);
        let Some(kind) = evidence::novelty(surveys.clone(), result) else {
            return Ok(None);
        };
        if let Some(&earlier) = self.reported.get(&(node.name().to_owned(), kind)) {
            return Ok(Some(earlier));
        }
        if masks::is_overflowed_mask(
            &node.inputs.iter().zip(surveys).collect::<Vec<_>>(),
            ran,
            result,
        )? || kind == FindingKind::Inf && masks::has_own_mask(node)?
        {
            return Ok(None);
        }
        let mut finding = evidence::locate(kind, node.name(), node.operator(), ty, result);
        let inputs = node
            .input_names()
            .zip(node.inputs.iter().map(Held::to_host));
        let keeps_places = ran.calls.iter().all(|call| evidence::keeps_places(call));
        evidence::add_inputs(&mut finding, inputs, keeps_places.then_some(&ty.shape))?;
        if let Some(&cause) = notes.iter().flat_map(|note| &note.causes).min() {
            finding.message += &format!(
                "\nIt follows from the infinity in {}.",
                quoted(&self.faults[cause].finding.node)
            );
        }
        Ok(Some(self.report(finding)))
    }

    fn report_given(
        &mut self,
        kind: FindingKind,
        name: &str,
        ty: &TensorType,
        survey: &TensorStatistics,
    ) -> usize {
        let mut finding = evidence::locate(kind, name, "", ty, survey);
        finding.message.push('.');
        finding.nodes.clear();
        self.report(finding)
    }

    fn report(&mut self, finding: Finding) -> usize {
        *self
            .reported
            .entry((finding.node.clone(), finding.kind))
            .or_insert_with(|| {
                self.faults.push(Fault {
                    finding,
                    position: self.seen.len(),
                    reaches: None,
                    vanishes_in: None,
                });
                self.faults.len() - 1
            })
    }

    fn record(&mut self, node: &Node<'_>, ran: &Ran, surveys: &[TensorStatistics]) {
        let position = self.seen.len();
        let (_, bad) = self
            .seen
            .entry(node.name().to_owned())
            .or_insert((position, Vec::new()));
        bad.extend(surveys.iter().filter(|survey| !survey.is_finite()));
        for (output, survey) in ran
            .outputs
            .iter()
            .zip(surveys)
            .filter(|(x, _)| x.ty().dtype.is_float())
        {
            self.summaries.push(StepSummary::new(
                node.operator(),
                vec![node.name().to_owned()],
                output.ty(),
                survey,
            ));
        }
    }
}
