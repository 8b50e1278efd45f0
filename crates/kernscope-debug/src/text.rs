//! A diagnosis as a terminal shows it. Every name is escaped, here or in the message that has it.

use std::fmt;

use kernscope_profiler::printable;

use crate::diagnosis::{Diagnosis, Finding, FindingKind, StepSummary};
use crate::wording::{counted, listed, quoted};

/// Later findings mostly follow from the first ones. The JSON has them all.
const SHOWN_FINDINGS: usize = 20;
const RANKED_STEPS: usize = 8;

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.share {
            Some(share) => {
                let layer = self.layer.escape_debug();
                write!(
                    f,
                    "{:.0}% of the change from the layer {layer}",
                    100.0 * share
                )?;
            }
            None => self.write_heading(f)?,
        }
        for line in self.message.lines() {
            write!(f, "\n    {line}")?;
        }
        Ok(())
    }
}

impl Finding {
    fn write_heading(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = quoted(&self.node);
        let node = format!("node {name} ({})", self.op.escape_debug());
        match self.kind {
            FindingKind::Nan => write!(f, "NaN from {node}"),
            FindingKind::Inf => write!(f, "Inf from {node}"),
            FindingKind::Input => write!(f, "Bad value in the input {name}"),
            FindingKind::Weight => write!(f, "Bad value in the weight {name}"),
            FindingKind::Mismatch => write!(f, "Wrong result from {node}"),
            FindingKind::Fusion => write!(f, "Wrong result from the fusion that ends in {node}"),
            FindingKind::Precision => write!(f, "Half precision is too little for {node}"),
        }?;
        if !self.module.is_empty() {
            write!(f, ", in the module {}", self.module.escape_debug())?;
        } else if !self.layer.is_empty() {
            write!(f, ", in the layer {}", self.layer.escape_debug())?;
        }
        if !self.location.is_empty() {
            write!(f, "\n    At {}", printable(&self.location))?;
        }
        if !self.code.is_empty() {
            write!(f, ": {}", printable(&self.code))?;
        }
        Ok(())
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(generation) = &self.generation {
            write!(f, "{}\n\n", printable(&generation.verdict))?;
        }
        write_findings(f, "", &self.findings)?;
        write_findings(f, "Harmless: ", &self.harmless)?;
        write_ranking(f, &self.steps)?;
        for note in &self.notes {
            writeln!(f, "{note}")?;
        }
        write_summary(f, self)?;
        if let Some(repair) = &self.repair {
            write!(
                f,
                "\n`kernscope repair` writes a file that is right in any runtime."
            )?;
            write!(f, "\nTo repair the model, add: {repair}")?;
        }
        Ok(())
    }
}

fn write_findings(f: &mut fmt::Formatter<'_>, label: &str, findings: &[Finding]) -> fmt::Result {
    for finding in findings.iter().take(SHOWN_FINDINGS) {
        write!(f, "{label}{finding}\n\n")?;
    }
    if findings.len() > SHOWN_FINDINGS {
        write!(f, "... and {} more\n\n", findings.len() - SHOWN_FINDINGS)?;
    }
    Ok(())
}

/// Writes a table of the steps with the largest errors of their own.
fn write_ranking(f: &mut fmt::Formatter<'_>, steps: &[StepSummary]) -> fmt::Result {
    let mut ranked: Vec<_> = steps.iter().filter(|step| step.own_error() > 0.0).collect();
    if ranked.is_empty() {
        return Ok(());
    }
    ranked.sort_by(|a, b| b.own_error().total_cmp(&a.own_error()));
    let figure = |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.1e}"));
    writeln!(f, "own error  inherited  tolerance  step")?;
    for step in ranked.into_iter().take(RANKED_STEPS) {
        write!(
            f,
            "{:>9}  {:>9}  {:>9}  {}",
            figure(step.error),
            figure(step.inherited),
            figure(step.tolerance),
            step.name.escape_debug()
        )?;
        if let Some(node) = step.nodes.last() {
            write!(f, " {}", quoted(node))?;
        }
        writeln!(f)?;
    }
    writeln!(f)
}

/// Writes the verdict, and what it is based on.
fn write_summary(f: &mut fmt::Formatter<'_>, diagnosis: &Diagnosis) -> fmt::Result {
    if diagnosis.passed() {
        write!(f, "No findings in ")?;
    } else if diagnosis.findings.is_empty() {
        write!(f, "No verdict from ")?;
    } else {
        write!(f, "{} in ", counted(diagnosis.findings.len(), "finding"))?;
    }
    let examined = match &diagnosis.generation {
        Some(generation) if diagnosis.steps.is_empty() => counted(generation.tokens.len(), "token"),
        _ => counted(diagnosis.steps.len(), "result"),
    };
    write!(f, "{examined}")?;
    match &diagnosis.reference {
        Some(reference) => write!(f, ", against {}", reference.escape_debug())?,
        None => write!(f, " of the plan")?,
    }
    if !diagnosis.nodes.is_empty() {
        write!(f, " and {} of single nodes", diagnosis.nodes.len())?;
    }
    write!(f, ", on {}.", diagnosis.device.escape_debug())?;
    if !diagnosis.unjudged.is_empty() {
        write!(f, "\nNot judged: {}.", listed(&diagnosis.unjudged))?;
    }
    Ok(())
}
