//! The command line.

use std::{fmt, num::NonZero, path::PathBuf, thread};

use kernscope::{Device, GpuOptions};

use crate::Result;

const USAGE: &str = "\
Usage: conformance --cases FOLDER [OPTIONS] [FILTER]

  FILTER            Run the cases with this in their name, or with this operator
  --cases FOLDER    A folder of cases in the layout of ONNX's tests, or one case
  --device NAME     Run on gpu, cpu or portable, which is the GPU with WebGPU's default limits.
                    Repeat it for more [default: cpu and gpu]
  --jobs N          Run this many cases at once [default: one for each core]
  --verbose         Print each case as it ends, with its time and its errors
  --no-table        Leave out the table by operator
  --expected FILE   The cases that are expected to fall short; without it, all must pass
  --rewrite         Write that file anew from this run, unless it would grow
  --document FILE   Write the table of operators as Markdown";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceName {
    Cpu,
    Gpu,
    Portable,
}

#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) cases: PathBuf,
    pub(crate) filter: Option<String>,
    pub(crate) devices: Vec<DeviceName>,
    pub(crate) jobs: usize,
    pub(crate) verbose: bool,
    pub(crate) no_table: bool,
    pub(crate) expected: Option<PathBuf>,
    pub(crate) rewrite: bool,
    pub(crate) document: Option<PathBuf>,
}

impl Arguments {
    pub(crate) fn parse(mut words: impl Iterator<Item = String>) -> Result<Self> {
        let jobs = thread::available_parallelism().map_or(1, NonZero::get);
        let mut arguments = Self {
            jobs,
            ..Self::default()
        };
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| format!("{word} needs a value"));
            match word.as_str() {
                "--cases" => arguments.cases = value()?.into(),
                "--device" => arguments.devices.push(DeviceName::parse(&value()?)?),
                "--jobs" => arguments.jobs = value()?.parse::<NonZero<usize>>()?.get(),
                "--verbose" => arguments.verbose = true,
                "--no-table" => arguments.no_table = true,
                "--expected" => arguments.expected = Some(value()?.into()),
                "--rewrite" => arguments.rewrite = true,
                "--document" => arguments.document = Some(value()?.into()),
                _ if arguments.filter.is_none() && !word.starts_with('-') => {
                    arguments.filter = Some(word)
                }
                _ => return Err(format!("unexpected argument '{word}'\n\n{USAGE}").into()),
            }
        }
        arguments.checked()
    }

    fn checked(mut self) -> Result<Self> {
        if self.cases.as_os_str().is_empty() {
            return Err(format!("--cases is missing\n\n{USAGE}").into());
        }
        let both = [DeviceName::Cpu, DeviceName::Gpu];
        if self.devices.is_empty() {
            self.devices = both.into();
        }
        if self.rewrite
            && (self.expected.is_none() || self.filter.is_some() || self.devices != both)
        {
            return Err(
                "--rewrite needs --expected, and a run of every case on both backends".into(),
            );
        }
        // The document must count all the cases.
        if self.filter.is_some() {
            self.document = None;
        }
        Ok(self)
    }
}

impl DeviceName {
    fn parse(word: &str) -> Result<Self> {
        match word {
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            "portable" => Ok(Self::Portable),
            _ => Err(format!("--device takes gpu, cpu or portable, not '{word}'").into()),
        }
    }

    pub(crate) fn open(self) -> kernscope::Result<Device> {
        match self {
            Self::Cpu => Ok(Device::cpu()),
            Self::Gpu => Device::gpu(),
            Self::Portable => Device::gpu_with(&GpuOptions::new().portable(true)),
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Portable => "portable",
        })
    }
}
