//! The words that follow a task's name.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Options {
    /// `gpu`, `cpu` or `portable`. Without it, a task runs on the first two.
    pub(crate) device: Option<String>,
    pub(crate) filter: Option<String>,
    pub(crate) rewrite: bool,
    pub(crate) seeded: bool,
    pub(crate) debug: bool,
    pub(crate) serve: bool,
    pub(crate) whole_suite: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) count: Option<u64>,
}

impl Options {
    /// `allowed` lists the flags that the task takes, and `FILTER` if it takes one.
    pub(crate) fn parse(words: &[String], allowed: &[&str]) -> Result<Self> {
        let mut options = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let name = if word.starts_with('-') {
                word
            } else {
                "FILTER"
            };
            ensure!(allowed.contains(&name), "this task does not take '{word}'");
            let mut value = || {
                words
                    .next()
                    .with_context(|| format!("{word} needs a value"))
            };
            let number = |text: &String| {
                text.parse()
                    .with_context(|| format!("{word} takes a whole number"))
            };
            match name {
                "--device" => options.device = Some(value()?.clone()),
                "--rewrite" => options.rewrite = true,
                "--debug" => options.debug = true,
                "--serve" => options.serve = true,
                "--whole-suite" => options.whole_suite = true,
                "--seeded" => options.seeded = true,
                "--seed" => options.seed = Some(number(value()?)?),
                "--count" => options.count = Some(number(value()?)?),
                _ if options.filter.is_none() => options.filter = Some(word.clone()),
                _ => bail!("'{word}' is a second filter"),
            }
        }
        let device = options.device.as_deref();
        ensure!(
            matches!(device, None | Some("gpu" | "cpu" | "portable")),
            "--device takes gpu, cpu or portable"
        );
        Ok(options)
    }

    /// Passes the choice of backend and of cases on to the runner.
    pub(crate) fn select(&self, runner: &mut Command) {
        runner
            .args(self.device.iter().flat_map(|device| ["--device", device]))
            .args(&self.filter);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        Options::parse(&words, &["--device", "--seed", "FILTER"])
    }

    #[test]
    fn a_task_takes_only_its_own_options() {
        let expected = Options {
            filter: Some("conv".into()),
            seed: Some(7),
            ..Options::default()
        };
        assert_eq!(parse("conv --seed 7").unwrap(), expected);
        for line in [
            "--rewrite",
            "--seed",
            "--seed many",
            "--device tpu",
            "conv pool",
        ] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
