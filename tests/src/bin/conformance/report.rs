//! Turns outcomes into text.

use std::collections::BTreeMap;

use crate::arguments::DeviceName;
use crate::case::Case;
use crate::expected::Expected;
use crate::outcome::{Grade, Outcome};

/// A device, and the outcome of each case on it.
type DeviceOutcomes = (DeviceName, Vec<Outcome>);

/// A line for each outcome that differs from the list, or for each failure if there is no list.
pub(crate) fn surprises(
    cases: &[Case],
    runs: &[DeviceOutcomes],
    expected: Option<&Expected>,
) -> Vec<String> {
    let surprise = |backend: DeviceName, case: &Case, outcome: &Outcome| {
        let line = format!("{} on {backend}: {outcome}", case.name);
        match expected.map(|expected| expected.grade(&case.name, backend)) {
            Some(grade) if grade == outcome.grade => None,
            Some(Grade::Passed) if backend == DeviceName::Portable && outcome.needs_f64() => None,
            Some(grade) if grade > outcome.grade => {
                Some(format!("{line}; --rewrite drops its entry '{grade}'"))
            }
            Some(_) => Some(line),
            None if outcome.grade.is_right() => None,
            None => Some(line),
        }
    };
    let lines = runs.iter().flat_map(|(backend, outcomes)| {
        cases
            .iter()
            .zip(outcomes)
            .filter_map(|(case, outcome)| surprise(*backend, case, outcome))
    });
    lines.collect()
}

/// For each operator, its cases and how many of them pass.
pub(crate) fn table(cases: &[Case], runs: &[DeviceOutcomes]) -> String {
    // Each column has a title, outcomes, and the worst grade that it counts.
    let mut columns = Vec::new();
    for (backend, outcomes) in runs {
        columns.push((backend.to_string(), outcomes, Grade::Host));
        if *backend != DeviceName::Cpu {
            columns.push(("strict".to_owned(), outcomes, Grade::Passed));
        }
    }
    let titles: String = columns
        .iter()
        .map(|(title, ..)| format!("{title:>8}"))
        .collect();
    let mut table = format!("{:<32}{:>8}{titles}\n", "operator", "cases");
    for (operator, indices) in by_operator(cases) {
        let counts = columns.iter().map(|(_, outcomes, worst)| {
            format!(
                "{:>8}",
                indices
                    .iter()
                    .filter(|&&index| outcomes[index].grade <= *worst)
                    .count()
            )
        });
        table += &format!(
            "{operator:<32}{:>8}{}\n",
            indices.len(),
            counts.collect::<String>()
        );
    }
    table
}

/// A line for each backend, with the number of cases of each grade.
pub(crate) fn totals(runs: &[DeviceOutcomes]) -> String {
    let mut lines = Vec::new();
    for (backend, outcomes) in runs {
        let count = |grade| {
            outcomes
                .iter()
                .filter(|outcome| outcome.grade == grade)
                .count()
        };
        let strict = count(Grade::Passed);
        let passed = strict + count(Grade::Host);
        let mut line = format!("{backend}: {passed} of {} passed", outcomes.len());
        if *backend != DeviceName::Cpu {
            line += &format!(" ({strict} strict)");
        }
        for grade in [
            Grade::Refused,
            Grade::Disputed,
            Grade::Random,
            Grade::Noise,
            Grade::Wrong,
        ] {
            line += &format!(", {} {grade}", count(grade));
        }
        lines.push(line);
    }
    lines.join("\n")
}

/// The page of the manual that says which operators work.
pub(crate) fn document(cases: &[Case], expected: &Expected) -> String {
    let grades: Vec<_> = cases
        .iter()
        .map(|case| expected.grade(&case.name, DeviceName::Gpu))
        .collect();
    let mut whole = Vec::new();
    let mut partial = Vec::new();
    let mut refused = Vec::new();
    for (operator, indices) in by_operator(cases) {
        let count = |worst| {
            indices
                .iter()
                .filter(|&&index| grades[index] <= worst)
                .count()
        };
        let all = indices.len();
        let passed = count(Grade::Host);
        let strict = count(Grade::Passed);
        let accepted = count(Grade::Disputed);
        if accepted == 0 {
            refused.push(operator);
        } else if strict == all {
            whole.push(operator);
        } else {
            partial.push(format!("| {operator} | {all} | {passed} | {strict} |"));
        }
    }
    let count = |worst| grades.iter().filter(|&&grade| grade <= worst).count();
    format!(
        include_str!("operators.md"),
        all = cases.len(),
        passed = count(Grade::Host),
        strict = count(Grade::Passed),
        whole = whole.join(", "),
        partial = partial.join("\n"),
        refused = refused.join(", "),
    )
}

fn by_operator(cases: &[Case]) -> BTreeMap<&str, Vec<usize>> {
    let mut indices: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, case) in cases.iter().enumerate() {
        indices
            .entry(case.operator.as_str())
            .or_default()
            .push(index);
    }
    indices
}
