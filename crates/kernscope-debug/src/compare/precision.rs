//! The comparison with the same model in `f32`: what half precision costs, node by node and in the outputs.

use std::sync::Arc;

use kernscope_tensor::{DType, Result};
use parking_lot::Mutex;

use super::distance::distance;
use super::repair::{self, Standard, loss};
use super::rounding::epsilon;
use crate::case::unless_refused;
use crate::text::quoted;
use crate::walk::{Held, Node, Observer, Ran, Setting, survey_host, walk};
use crate::{Case, Diagnosis, Finding, FindingKind, StepSummary};

/// A model works if its outputs are within this many units of the last place of its narrowest type.
const OUTPUT_ULPS: f64 = 16.0;

pub(super) fn compare(case: &Case<'_>, diagnosis: &mut Diagnosis) -> Result<()> {
    let ranker = Arc::new(Mutex::new(Ranker::default()));
    walk(case, &ranker)?;
    let Ranker {
        summaries,
        narrowest,
    } = std::mem::take(&mut *ranker.lock());
    diagnosis.steps = summaries;
    if narrowest == 0.0 {
        diagnosis
            .notes
            .push("No node runs in half precision, so there is nothing to compare.".to_owned());
        return Ok(());
    }

    let standard = Standard::new(case)?;
    let tolerance = OUTPUT_ULPS * narrowest;
    for (name, expected) in &standard.expected {
        if !survey_host(expected)?.is_finite() {
            let remark = "is not finite even with every node in f32; a check tells why";
            diagnosis
                .notes
                .push(format!("The output {} {remark}.", quoted(name)));
        }
    }
    let error = standard.error(&[])?;
    diagnosis.notes.push(format!(
        "The outputs are off by {error:.1e}, where {tolerance:.1e} is allowed."
    ));
    if error <= tolerance {
        return Ok(());
    }

    let culprits = standard.repair(&diagnosis.steps, tolerance)?;
    diagnosis.keep_f32 = culprits
        .as_deref()
        .map_or_else(|| vec!["*".to_owned()], repair::patterns);
    diagnosis.repair = Some(repair::as_options(&diagnosis.keep_f32));
    let left = standard.error(&diagnosis.keep_f32)?;
    diagnosis
        .notes
        .push(format!("With the repair they are off by {left:.1e}."));
    let worst = diagnosis
        .steps
        .iter()
        .max_by(|a, b| loss(a).total_cmp(&loss(b)));
    let mut culprits = culprits.unwrap_or_else(|| worst.into_iter().collect());
    // They point into the steps, which are in the order of execution.
    culprits.sort_by_key(|&step| std::ptr::from_ref(step));
    diagnosis.findings = culprits.into_iter().map(finding).collect();
    Ok(())
}

fn finding(step: &StepSummary) -> Finding {
    let range = step
        .min
        .zip(step.max)
        .map(|(min, max)| format!(" In f32 its values go from {min:.3e} to {max:.3e}."));
    let message = format!(
        "Given exact inputs, it is off by {:.1e}.{}",
        loss(step),
        range.unwrap_or_default()
    );
    Finding::new(FindingKind::Precision, &step.nodes[0], &step.name, message)
}

/// Walks the model in `f32`. Each node also runs as the options have it, once on the same inputs and once on
/// the results of the earlier such runs, which are the notes.
#[derive(Default)]
struct Ranker {
    summaries: Vec<StepSummary>,
    /// The epsilon of the narrowest half-precision type that was met.
    narrowest: f64,
}

impl Observer for Ranker {
    type Note = Option<Held>;

    fn given(&mut self, _: &str, value: &Held) -> Result<Option<Held>> {
        Ok(Some(value.clone()))
    }

    fn node(
        &mut self,
        node: &Node<'_>,
        halves: &[Option<Held>],
    ) -> Result<(Ran, Vec<Option<Held>>)> {
        let wide = node.run_on(
            &node.inputs,
            Setting {
                in_f32: Some(true),
                ..Setting::default()
            },
        )?;
        let run = |inputs: &[Held]| -> Result<Option<Ran>> {
            let ran = unless_refused(node.run_on(inputs, Setting::default()))?;
            Ok(ran.filter(|ran| ran.outputs.len() == wide.outputs.len()))
        };
        let alone = run(&node.inputs)?;
        let free = halves
            .iter()
            .cloned()
            .collect::<Option<Vec<_>>>()
            .map_or(Ok(None), |inputs| run(&inputs))?;
        let output = |ran: &Option<Ran>, at: usize| ran.as_ref().map(|ran| ran.outputs[at].clone());

        let operands = alone
            .iter()
            .flat_map(|ran| &ran.calls)
            .flat_map(|call| call.inputs());
        let stored = node
            .inputs
            .iter()
            .chain(alone.iter().flat_map(|ran| &ran.outputs))
            .map(|x| x.ty().dtype);
        let dtypes: Vec<DType> = operands.map(|input| input.dtype).chain(stored).collect();
        let halves = dtypes
            .iter()
            .filter(|dtype| dtype.is_float() && dtype.size() == 2);
        self.narrowest = halves.fold(self.narrowest, |narrowest, &dtype| {
            narrowest.max(epsilon(dtype))
        });

        for (at, expected) in wide
            .outputs
            .iter()
            .enumerate()
            .filter(|_| dtypes.iter().any(|dtype| dtype.is_float()))
        {
            let [alone, free] =
                [&alone, &free].map(|ran| output(ran, at).as_ref().map(Held::to_host).transpose());
            let expected = expected.to_host()?;
            let alone = unless_refused(alone)?.flatten();
            let free = unless_refused(free)?.flatten();
            let summary = StepSummary::new(
                node.operator(),
                vec![node.name().to_owned()],
                expected.ty(),
                &survey_host(&expected)?,
            );
            self.summaries.push(StepSummary {
                error: Some(
                    alone
                        .as_ref()
                        .map_or(1.0, |alone| distance(alone, &expected)),
                ),
                inherited: free.zip(alone).map(|(free, alone)| distance(&free, &alone)),
                ..summary
            });
        }
        let notes = (0..wide.outputs.len())
            .map(|at| output(&free, at))
            .collect();
        Ok((wide, notes))
    }
}
