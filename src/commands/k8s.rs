//! `lagswarm k8s`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use lagswarm_scenario::{
    HumanDuration, ReferenceServerConfig, Scenario, ScenarioFlags, TOKEN_VARIABLE,
};

use crate::erased_driver::CustomDriver;
use crate::exit::{CliError, CliExit};
use crate::kubernetes::{ShardedJob, is_variable_name, parse_image, parse_name, resource_name};
use crate::output::{print, warn};
use crate::{preflight, scenarios, start_time};

/// Kubernetes' limit on one Secret.
const MAX_FILES_BYTES: usize = 1 << 20;
/// The memory of a process without bots, with room for its report.
const BASE_MIB: u64 = 64;
/// A bot's or a player's state, and the kernel's buffers for its socket.
const BYTES_PER_BOT: u64 = 64 << 10;
/// How many times its size a file may take while it is parsed.
const FILE_GROWTH: u64 = 8;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file or a built-in scenario. Without a target, the reference server is deployed too
    scenario: PathBuf,
    /// How many pods share the bots
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    shards: u32,
    /// An image built from lagswarm's Dockerfile
    #[arg(long, value_parser = parse_image, default_value = concat!("lagswarm:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The time from now to the common start, by which all pods must be up
    #[arg(long, value_name = "TIME", default_value = "1m")]
    start_in: HumanDuration,
    /// The common start, as Unix seconds or as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = start_time::parse, conflicts_with = "start_in")]
    start_at: Option<SystemTime>,
    /// Write results to this PersistentVolumeClaim, not to the pods' logs
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    results_claim: Option<String>,
    /// Take the scenario's environment variables from this Secret, and print none of them
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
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
    if run.launch.is_some() || !run.plan.network.telemetry.logs.is_empty() {
        let advice = "deploy the server, and remove [launch] and [[telemetry.log]]";
        return Err(anyhow!("a pod has neither your server nor its logs; {advice}").into());
    }
    run.plan.shard.count = args.shards;
    run.plan.validate()?;
    let start_at = args.start_at.unwrap_or(SystemTime::now() + args.start_in.0);
    let wait = start_time::wait_until(start_at)?;
    if wait.is_zero() {
        return Err(anyhow!("the start time has passed; give a later one").into());
    }
    let files = take_files(&mut run.scenario)?;
    let scenario = run.scenario.to_toml()?;
    // On a virtual clock, each shard holds the matches of its own bots.
    let own_server = run.server.as_ref().filter(|_| run.info.is_virtual);
    let deployed_server = run.server.as_ref().filter(|_| !run.info.is_virtual);
    let bots = run.plan.peak_bots();
    let mut variables = run.secrets.read.iter().chain(&run.secrets.moved);
    if let Some((name, _)) = variables.find(|(name, _)| !is_variable_name(name)) {
        let rule = "use letters, digits and `_`, and begin with a letter";
        return Err(
            anyhow!("Kubernetes cannot pass the variable {name:?} to a pod; {rule}").into(),
        );
    }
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
    if deployed_server.is_some() {
        secrets.insert(TOKEN_VARIABLE.into(), random_token()?.into_bytes());
    }
    let job = ShardedJob {
        name: resource_name(&run.info.name),
        image: args.image,
        shards: args.shards,
        start_at: start_at.try_into()?,
        time_left: wait + run.info.planned,
        scenario,
        swarm_memory_mib: memory_mib(bots.div_ceil(args.shards), own_server, files.bytes),
        server_memory_mib: deployed_server.map(|server| memory_mib(bots, Some(server), 0)),
        files: files.by_name,
        secrets,
        secret: args.secret,
        results_claim: args.results_claim,
        one_node: args.one_node,
        uses_udp: deployed_server.is_some_and(|server| server.takes_udp),
    };
    print(&job.manifests()?)?;
    Ok(CliExit::Passed)
}

/// What a pod should ask for. Unlike the preflight's, this estimate is from above.
fn memory_mib(bots: u32, server: Option<&ReferenceServerConfig>, file_bytes: u64) -> u64 {
    let history = server.map_or(0, |server| preflight::history_bytes(&server.settings));
    let bytes = u64::from(bots) * (BYTES_PER_BOT + 2 * history) + FILE_GROWTH * file_bytes;
    BASE_MIB + bytes.div_ceil(1 << 20)
}

/// The files that travel with a scenario.
#[derive(Default)]
struct ScenarioFiles {
    by_name: BTreeMap<String, Vec<u8>>,
    /// Their size before packing.
    bytes: u64,
}

/// Reads the files that a scenario names, and points it at copies beside itself.
fn take_files(scenario: &mut Scenario) -> Result<ScenarioFiles> {
    let folder = scenario.take_source_dir();
    let ca = scenario.ca_path().map(|path| folder.join(path));
    let mut paths = Vec::new();
    scenario.change_paths(&mut |path| paths.push(folder.join(path)));
    let (mut files, mut names) = (ScenarioFiles::default(), BTreeMap::new());
    for path in paths {
        if let Entry::Vacant(entry) = names.entry(path.clone()) {
            entry.insert(files.add(&path, ca.as_ref() != Some(&path))?);
        }
    }
    scenario.change_paths(&mut |path| path.clone_from(&names[&folder.join(&path)]));
    Ok(files)
}

impl ScenarioFiles {
    /// Adds a file, gzipped if that is allowed and makes it smaller. Returns the name of the copy.
    fn add(&mut self, path: &Path, may_pack: bool) -> Result<String> {
        let mut bytes =
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut extension = path.extension().unwrap_or_default().display().to_string();
        extension.retain(|c| c.is_ascii_alphanumeric());
        let mut packed = Vec::new();
        if extension == "gz" && may_pack {
            self.bytes += io::copy(&mut MultiGzDecoder::new(&*bytes), &mut io::sink())?;
        } else {
            self.bytes += bytes.len() as u64;
            GzEncoder::new(&*bytes, Compression::default()).read_to_end(&mut packed)?;
            if may_pack && packed.len() < bytes.len() {
                (bytes, extension) = (packed, "gz".into());
            }
        }
        let name = format!("file-{}.{extension}", self.by_name.len() + 1);
        let name = name.trim_end_matches('.').to_owned();
        self.by_name.insert(name.clone(), bytes);
        let total: usize = self.by_name.values().map(Vec::len).sum();
        ensure!(
            total <= MAX_FILES_BYTES,
            "with {}, the scenario's files take {} KiB even gzipped, and Kubernetes carries {} KiB; \
             shorten it, or run the shards by hand with --shard",
            path.display(),
            total.div_ceil(1 << 10),
            MAX_FILES_BYTES >> 10
        );
        Ok(name)
    }
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::getrandom(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
