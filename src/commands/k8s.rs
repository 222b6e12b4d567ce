//! `lagswarm k8s`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lagswarm_scenario::{HumanDuration, Scenario, ScenarioFlags, TOKEN_VARIABLE};

use crate::erased_driver::CustomDriver;
use crate::exit::{CliError, CliExit};
use crate::kubernetes::{ShardedJob, resource_name};
use crate::output::{print, warn};
use crate::{scenarios, start_time};

/// Kubernetes' limit on one Secret.
const MAX_FILES_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file or a built-in scenario. Without a target, the reference server is deployed too
    scenario: PathBuf,
    /// How many pods share the bots
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    shards: u32,
    /// An image built from lagswarm's Dockerfile
    #[arg(long, default_value = concat!("lagswarm:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The time from now to the common start, by which all pods must be up
    #[arg(long, value_name = "TIME", default_value = "1m")]
    start_in: HumanDuration,
    /// The common start, as Unix seconds or as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = start_time::parse, conflicts_with = "start_in")]
    start_at: Option<SystemTime>,
    /// Write results to this PersistentVolumeClaim, not to the pods' logs
    #[arg(long, value_name = "NAME")]
    results_claim: Option<String>,
    /// Take the scenario's environment variables from this Secret, and print none of them
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// For a one-node cluster without pod networking: use the node's loopback
    #[arg(long)]
    one_node: bool,
    #[command(flatten)]
    flags: ScenarioFlags,
}

pub(super) fn run(args: Args, custom: CustomDriver<'_>) -> Result<CliExit, CliError> {
    let mut loaded = scenarios::load(Some(&args.scenario))?;
    args.flags.apply(&mut loaded)?;
    let mut run = scenarios::resolve(&loaded, custom)?;
    run.warnings.iter().for_each(warn);
    run.plan.shard.count = args.shards;
    run.plan.validate()?;
    let start_at = args.start_at.unwrap_or(SystemTime::now() + args.start_in.0);
    let wait = start_time::wait_until(start_at)?;
    if wait.is_zero() {
        return Err(anyhow!("the start time has passed; give a later one").into());
    }
    let files = take_files(&mut run.scenario)?;
    let scenario = run.scenario.to_toml()?;
    let with_server = run.server.is_some() && !run.info.is_virtual;
    let inherited = run.secrets.read.into_iter();
    let inherited = inherited.filter(|_| args.secret.is_none());
    let mut secrets: BTreeMap<_, _> = inherited
        .chain(run.secrets.moved)
        .map(|(name, value)| (name, value.into_bytes()))
        .collect();
    if !secrets.is_empty() {
        warn(
            "these manifests hold the scenario's secrets; \
             to keep them out, write each as {{env.NAME}} and give --secret",
        );
    }
    if with_server {
        secrets.insert(TOKEN_VARIABLE.into(), random_token()?.into_bytes());
    }
    let job = ShardedJob {
        name: resource_name(&run.info.name),
        image: args.image,
        shards: args.shards,
        start_at: start_at.try_into()?,
        time_left: wait + run.info.planned,
        scenario,
        files,
        secrets,
        secret: args.secret,
        with_server,
        results_claim: args.results_claim,
        one_node: args.one_node,
    };
    print(&job.manifests()?)?;
    Ok(CliExit::Passed)
}

/// Reads the files that a scenario names, and points it at copies beside itself.
fn take_files(scenario: &mut Scenario) -> Result<BTreeMap<String, Vec<u8>>> {
    let folder = scenario.take_source_dir();
    let mut names = BTreeMap::new();
    scenario.change_paths(&mut |path| {
        let extension = Path::new(path).extension().unwrap_or_default();
        let mut extension = extension.display().to_string();
        extension.retain(|c| c.is_ascii_alphanumeric());
        let name = format!("file-{}.{extension}", names.len() + 1);
        let name = name.trim_end_matches('.').to_owned();
        *path = names.entry(folder.join(&path)).or_insert(name).clone();
    });
    let (mut files, mut total) = (BTreeMap::new(), 0);
    for (path, name) in names {
        let unreadable = || format!("cannot read {}", path.display());
        total += fs::metadata(&path).with_context(unreadable)?.len();
        ensure!(
            total <= MAX_FILES_BYTES,
            "with {}, the scenario's files are over the 1 MiB that Kubernetes carries; shorten it",
            path.display()
        );
        files.insert(name, fs::read(&path).with_context(unreadable)?);
    }
    Ok(files)
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::getrandom(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
