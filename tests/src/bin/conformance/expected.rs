//! The list of the cases that are known to fall short. It may only shrink.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::arguments::DeviceName;
use crate::case::Case;
use crate::outcome::{Grade, Outcome};

const HEADER: &str = "\
# The cases that fall short, as `case: grade: reason`. The list may only shrink.
#   host      right on both backends, but the host computes some of it for the GPU
#   noise     off by less than f32 resolves at the size of the tensor, but by more than the tolerance
#   random    the values cannot match, because they are random
#   disputed  the exporting framework and ONNX Runtime agree on other values, which Kernscope gives
#   refused   not supported, and the error says so
";

pub(crate) struct Expected {
    path: PathBuf,
    entries: BTreeMap<String, Outcome>,
}

impl Expected {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let entries = fs::read_to_string(path)
            .map_err(Into::into)
            .and_then(|text| parse(&text));
        let entries = entries.map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            entries,
        })
    }

    pub(crate) fn grade(&self, case: &str, backend: DeviceName) -> Grade {
        match self
            .entries
            .get(case)
            .map_or(Grade::Passed, |outcome| outcome.grade)
        {
            Grade::Host if backend == DeviceName::Cpu => Grade::Passed,
            grade => grade,
        }
    }

    pub(crate) fn check_names(&self, cases: &[Case]) -> Result<()> {
        match self
            .entries
            .keys()
            .find(|&name| cases.iter().all(|case| case.name != *name))
        {
            Some(name) => Err(format!("{}: there is no case {name}", self.path.display()).into()),
            None => Ok(()),
        }
    }

    pub(crate) fn rewrite(
        &mut self,
        cases: &[Case],
        runs: &[(DeviceName, Vec<Outcome>)],
    ) -> Result<()> {
        let worst = |index: usize| {
            runs.iter()
                .map(|run| &run.1[index])
                .max_by_key(|outcome| outcome.grade)
        };
        let outcomes = cases
            .iter()
            .enumerate()
            .filter_map(|(index, case)| Some((&*case.name, worst(index)?)));
        self.entries = self.successor(outcomes);
        let lines = self
            .entries
            .iter()
            .map(|(case, outcome)| format!("{case}: {outcome}\n"));
        let written = fs::write(&self.path, HEADER.to_owned() + &lines.collect::<String>());
        Ok(written.map_err(|error| format!("{}: {error}", self.path.display()))?)
    }

    /// The list after a run. It takes over each outcome that is no worse than its entry, so any other remains a
    /// surprise. Only an empty list takes new entries.
    fn successor<'a>(
        &self,
        outcomes: impl Iterator<Item = (&'a str, &'a Outcome)>,
    ) -> BTreeMap<String, Outcome> {
        let mut entries = BTreeMap::new();
        for (case, outcome) in outcomes {
            let allowed = if self.entries.is_empty() {
                Grade::Refused
            } else {
                self.grade(case, DeviceName::Gpu)
            };
            // The reason for a dispute is written in the list, and no run can give it.
            let entry = if outcome.grade <= allowed && outcome.grade != Grade::Disputed {
                Some(outcome)
            } else {
                self.entries.get(case)
            };
            if let Some(entry) = entry.filter(|entry| entry.grade != Grade::Passed) {
                entries.insert(case.to_owned(), entry.clone());
            }
        }
        entries
    }
}

fn parse(text: &str) -> Result<BTreeMap<String, Outcome>> {
    let entry = |line: &str| {
        let (case, rest) = line.split_once(": ")?;
        let (word, reason) = rest
            .split_once(": ")
            .filter(|(_, reason)| !reason.trim().is_empty())?;
        let excusable = [
            Grade::Host,
            Grade::Noise,
            Grade::Random,
            Grade::Disputed,
            Grade::Refused,
        ];
        let grade = excusable
            .into_iter()
            .find(|grade| grade.to_string() == word)?;
        Some((case.to_owned(), Outcome::new(grade, reason)))
    };
    let fault =
        |line| format!("'{line}' is not `case: host|noise|random|disputed|refused: reason`").into();
    let lines = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|line| entry(line).ok_or_else(|| fault(line)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(list: &str, grades: &[(&str, Grade)]) -> Vec<String> {
        let expected = Expected {
            path: PathBuf::new(),
            entries: parse(list).unwrap(),
        };
        let outcomes: Vec<_> = grades
            .iter()
            .map(|&(case, grade)| (case, Outcome::new(grade, "new")))
            .collect();
        let entries = expected.successor(outcomes.iter().map(|(case, outcome)| (*case, outcome)));
        entries
            .iter()
            .map(|(case, outcome)| format!("{case}: {outcome}"))
            .collect()
    }

    #[test]
    fn the_list_shrinks_but_never_grows() {
        let grades = [
            ("a", Grade::Passed),
            ("b", Grade::Host),
            ("c", Grade::Refused),
            ("d", Grade::Refused),
        ];
        let list = "a: refused: old\nb: refused: old\nc: host: old";
        assert_eq!(rewritten(list, &grades), ["b: host: new", "c: host: old"]);
    }

    #[test]
    fn a_dispute_keeps_its_reason_and_excuses_no_error() {
        let list = "a: disputed: old\nb: disputed: old\nc: disputed: old";
        let grades = [
            ("a", Grade::Disputed),
            ("b", Grade::Wrong),
            ("c", Grade::Passed),
        ];
        assert_eq!(
            rewritten(list, &grades),
            ["a: disputed: old", "b: disputed: old"]
        );
    }

    #[test]
    fn no_wrong_answer_is_excused() {
        assert_eq!(
            rewritten("", &[("a", Grade::Wrong), ("b", Grade::Refused)]),
            ["b: refused: new"]
        );
        for line in ["a: wrong: it is hard", "a: refused: ", "a"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
