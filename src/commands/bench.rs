//! `lagswarm bench`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use lagswarm_rewind::CodePath;
use lagswarm_rewind_bench::{
    self as bench, BenchResults, CallgrindError, GateComparison, Workload,
};

use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr, warn};

const MAX_BASELINE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Write the results to this file, as a baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Fail on more instructions than this baseline has, on any allocation, or on changed verdicts
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// How many more instructions pass
    #[arg(long, value_name = "PERCENT", default_value = "3%", value_parser = percent)]
    tolerance: f64,
    /// Run this trace in place of the seeded workloads
    #[arg(long, value_name = "TRACE.jsonl", conflicts_with = "only")]
    trace: Option<PathBuf>,
    /// Run only the workloads whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Use the portable code path even where there is AVX2
    #[arg(long)]
    portable: bool,
    /// Fail without valgrind, rather than gate on the work counters
    #[arg(long)]
    require_valgrind: bool,
    /// Write the table to this file as Markdown, for a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write the results to this file for github-action-benchmark (customSmallerIsBetter)
    #[arg(long, value_name = "FILE")]
    github_json: Option<PathBuf>,
    /// Play each workload once: this process is the one that callgrind watches
    #[arg(long, hide = true)]
    under_callgrind: bool,
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    (number.filter(|percent| (0.0..=1000.0).contains(percent)))
        .ok_or_else(|| "expected a percentage from 0% to 1000%, such as 3%".into())
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    let baseline = args.against.as_deref().map(|path| args.baseline(path));
    let baseline = baseline.transpose()?;
    let workloads = args.workloads()?;
    let code_path = match args.portable {
        true => CodePath::Portable,
        false => CodePath::Fastest,
    };
    if args.under_callgrind {
        print(&bench::play_for_callgrind(&workloads, code_path))?;
        return Ok(CliExit::Passed);
    }

    let mut results = bench::measure(&workloads, code_path);
    match bench::count_instructions(&args.callgrind_command()?, &mut results) {
        Ok(()) => {}
        Err(error @ CallgrindError::NotInstalled) if !args.require_valgrind => warn(error),
        Err(error) => return Err(CliError::new(CliExit::Failed, error)),
    }
    print(&results.to_text())?;
    let compare = |baseline| GateComparison::new(baseline, &results, args.tolerance);
    let comparison = baseline.as_ref().map(compare);
    if let Some(comparison) = &comparison {
        print(&format!("\n{}", comparison.to_text()))?;
    }
    let markdown = comparison
        .as_ref()
        .map_or_else(|| results.to_markdown(), GateComparison::to_markdown);
    let passed = comparison.as_ref().is_none_or(GateComparison::passed);
    write(args.markdown.as_deref(), &markdown)?;
    write(args.github_json.as_deref(), &results.to_github_json())?;
    if !passed && args.save_replaces_baseline() {
        print_stderr("the baseline is kept, since the gate failed; use --save alone to replace it");
    } else {
        write(args.save.as_deref(), &results.to_json())?;
    }
    Ok(if passed {
        CliExit::Passed
    } else {
        CliExit::Failed
    })
}

impl Args {
    fn only(&self) -> &str {
        self.only.as_deref().unwrap_or_default()
    }

    fn baseline(&self, path: &Path) -> anyhow::Result<BenchResults> {
        let (name, mut text) = (path.display(), String::new());
        File::open(path)
            .and_then(|file| file.take(MAX_BASELINE_BYTES).read_to_string(&mut text))
            .with_context(|| {
                format!("cannot read the baseline {name} (`lagswarm bench --save` makes one)")
            })?;
        let mut baseline = BenchResults::from_json(&text)
            .with_context(|| format!("cannot use the baseline {name}"))?;
        baseline
            .workloads
            .retain(|name, _| name.contains(self.only()));
        Ok(baseline)
    }

    fn save_replaces_baseline(&self) -> bool {
        let real = |path: &Option<PathBuf>| fs::canonicalize(path.as_ref()?).ok();
        real(&self.save).is_some_and(|save| Some(save) == real(&self.against))
    }

    fn workloads(&self) -> anyhow::Result<Vec<Workload>> {
        let Some(path) = &self.trace else {
            return Ok(Workload::seeded(self.only())?);
        };
        let name = path.display();
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        anyhow::ensure!(
            file.metadata()?.is_file(),
            "{name} is read twice, so it must be an ordinary file"
        );
        Workload::from_trace(BufReader::new(file)).context(name.to_string())
    }

    /// This program again, on the same workloads.
    fn callgrind_command(&self) -> anyhow::Result<Vec<OsString>> {
        let program = std::env::current_exe().context("cannot find this program's own file")?;
        let mut command = vec![program.into(), "bench".into(), "--under-callgrind".into()];
        command.extend(self.portable.then(|| "--portable".into()));
        match &self.trace {
            Some(path) => command.extend(["--trace".into(), std::path::absolute(path)?.into()]),
            None => command.push(format!("--only={}", self.only()).into()),
        }
        Ok(command)
    }
}

fn write(path: Option<&Path>, text: &str) -> Result<(), CliError> {
    let Some(path) = path else { return Ok(()) };
    let written = fs::write(path, text).with_context(|| format!("cannot write {}", path.display()));
    written.map_err(CliError::invalid)
}
