//! `kernscope profile`: where the time of a warm run goes.

use std::{io, time::Duration};

use anyhow::Result;
use kernscope::{Benchmark, Fate, Profile, Report};

use crate::arguments::{ProfileFiles, WorkloadArguments};
use crate::console;
use crate::output_file::OutputFile;
use crate::workload::Workload;

const WARM_UP: Duration = Duration::from_secs(1);
const MEASURE: Duration = Duration::from_millis(250);
const PROFILED_RUNS: usize = 5;

pub(crate) fn profile(arguments: &WorkloadArguments, files: &ProfileFiles) -> Result<()> {
    let files = check_files(files)?;
    let workload = Workload::open_for_timing(arguments)?;
    // This makes the plan, whose compiling would otherwise use up the warm-up while the GPU idles.
    let source_nodes = workload.source_nodes()?;
    let unprofiled = Benchmark::new(WARM_UP, MEASURE).run(|| workload.run().map(drop))?;
    let profile = median_profile(&workload)?;

    let mut report = Report::from(&profile);
    (report.wall_ms, report.source_nodes) = (unprofiled.median_ms, source_nodes);
    for (file, format) in files {
        file.write(format(&report)?.as_bytes())?;
    }
    console::print(format_args!("{profile}\n{}", summary(&report)))
}

type Format = fn(&Report) -> io::Result<String>;

fn check_files(ProfileFiles { json, trace, html }: &ProfileFiles) -> Result<Vec<(OutputFile, Format)>> {
    let formats: [(_, Format); 3] =
        [(json, Report::to_json), (trace, Report::to_trace), (html, Report::to_html)];
    let asked = formats.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format)));
    asked.map(|(path, format)| Ok((OutputFile::check(path)?, format))).collect()
}

/// One whole run is reported, and not a median for each kernel, so that its times add up to its total.
fn median_profile(workload: &Workload) -> Result<Profile> {
    let profile_once = |_| Ok(workload.device.profile(|| workload.run())?.1);
    let mut profiles = (0..PROFILED_RUNS).map(profile_once).collect::<Result<Vec<Profile>>>()?;
    profiles.sort_by_key(|profile| profile.kernel_time().duration().unwrap_or(profile.wall));
    Ok(profiles.swap_remove(PROFILED_RUNS / 2))
}

fn summary(report: &Report) -> String {
    let count = |is: fn(&Fate) -> bool| report.source_nodes.iter().filter(|node| is(&node.fate)).count();
    format!(
        "{} {}: {} ran, {} folded while planning, {} views, {} unused\n\
         without profiling, a run takes {:.3} ms from host inputs to host outputs",
        report.source_nodes.len(),
        if report.source_nodes.len() == 1 { "node" } else { "nodes" },
        count(|fate| matches!(fate, Fate::Ran(_))),
        count(|fate| *fate == Fate::Folded),
        count(|fate| *fate == Fate::View),
        count(|fate| *fate == Fate::Dead),
        report.wall_ms,
    )
}
