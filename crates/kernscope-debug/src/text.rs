//! A diagnosis as a terminal shows it. Every name goes through `escape_debug`, here or in a message.

use std::fmt;

use crate::{Diagnosis, Finding, FindingKind, StepSummary};

/// Later findings mostly follow from the first ones. The JSON has them all.
const SHOWN_FINDINGS: usize = 20;
const RANKED_STEPS: usize = 8;

pub(crate) fn quoted(name: &str) -> String {
    format!("'{}'", name.escape_debug())
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 3;
    let shown = names
        .iter()
        .take(SHOWN)
        .map(|name| quoted(name.as_ref()))
        .collect::<Vec<_>>()
        .join(", ");
    if names.len() > SHOWN {
        format!("{shown} and {} more", names.len() - SHOWN)
    } else {
        shown
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = format!("node {} ({})", quoted(&self.node), self.op.escape_debug());
        match self.kind {
            FindingKind::Nan => write!(f, "NaN from {node}"),
            FindingKind::Inf => write!(f, "Inf from {node}"),
            FindingKind::Input => write!(f, "Bad value in the input {}", quoted(&self.node)),
            FindingKind::Weight => write!(f, "Bad value in the weight {}", quoted(&self.node)),
            FindingKind::Mismatch => write!(f, "Wrong result from {node}"),
            FindingKind::Fusion => write!(f, "Wrong result from the fusion that ends in {node}"),
            FindingKind::Precision => write!(f, "Half precision is too little for {node}"),
        }?;
        if !self.layer.is_empty() {
            write!(f, ", in the layer {}", self.layer.escape_debug())?;
        }
        self.message
            .lines()
            .try_for_each(|line| write!(f, "\n    {line}"))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in self.findings.iter().take(SHOWN_FINDINGS) {
            write!(f, "{finding}\n\n")?;
        }
        if self.findings.len() > SHOWN_FINDINGS {
            write!(
                f,
                "... and {} more\n\n",
                self.findings.len() - SHOWN_FINDINGS
            )?;
        }
        ranking(f, &self.steps)?;
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "{note}"))?;

        let findings = match self.findings.len() {
            0 => "No findings".to_owned(),
            count => counted(count, "finding"),
        };
        let results = counted(self.steps.len(), "result");
        match (&self.reference, self.nodes.len()) {
            (Some(reference), _) => {
                write!(
                    f,
                    "{findings} in {results}, against {}",
                    reference.escape_debug()
                )
            }
            (None, 0) => write!(f, "{findings} in {results} of the plan"),
            (None, nodes) => write!(
                f,
                "{findings} in {results} of the plan and {nodes} of single nodes"
            ),
        }?;
        write!(f, ", on {}.", self.device.escape_debug())?;
        self.repair
            .iter()
            .try_for_each(|repair| write!(f, "\nTo repair the model, add: {repair}"))
    }
}

/// The steps with the largest errors of their own.
fn ranking(f: &mut fmt::Formatter<'_>, steps: &[StepSummary]) -> fmt::Result {
    let mut ranked: Vec<_> = steps
        .iter()
        .filter_map(|step| Some((step.error.filter(|&error| error > 0.0)?, step)))
        .collect();
    if ranked.is_empty() {
        return Ok(());
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let figure = |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.1e}"));
    writeln!(f, "own error  inherited  tolerance  step")?;
    for (error, step) in ranked.into_iter().take(RANKED_STEPS) {
        let [own, inherited, tolerance] = [Some(error), step.inherited, step.tolerance].map(figure);
        let node = step
            .nodes
            .last()
            .map_or(String::new(), |node| format!(" {}", quoted(node)));
        writeln!(
            f,
            "{own:>9}  {inherited:>9}  {tolerance:>9}  {}{node}",
            step.name.escape_debug()
        )?;
    }
    writeln!(f)
}
