//! Manifests that run a scenario as an Indexed Job.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};

/// The scenario and its files are mounted here.
const SCENARIO: &str = "/scenario/scenario.toml";
const SERVER_PORT: u16 = 9000;
/// The time after its planned end at which Kubernetes ends a Job.
const SPARE_TIME: Duration = Duration::from_secs(300);

pub(crate) struct Job {
    /// From [`resource_name`].
    pub(crate) name: String,
    pub(crate) image: String,
    pub(crate) shards: u32,
    pub(crate) start_at: SystemTime,
    /// From now to the planned end.
    pub(crate) time_left: Duration,
    pub(crate) scenario: String,
    /// What the scenario reads, by file name.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// Environment variables.
    pub(crate) secrets: BTreeMap<String, Vec<u8>>,
    /// An existing Secret with more of them.
    pub(crate) secret: Option<String>,
    pub(crate) with_server: bool,
    /// Where results go; `None` for the pods' logs.
    pub(crate) results_claim: Option<String>,
    pub(crate) one_node: bool,
}

/// A name that Kubernetes takes for any resource, with room for suffixes.
pub(crate) fn resource_name(scenario_name: &str) -> String {
    let lower = scenario_name.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    let words = ["lagswarm"]
        .into_iter()
        .chain(words.filter(|word| !word.is_empty()));
    let mut name = words.collect::<Vec<_>>().join("-");
    name.truncate(40);
    name.trim_end_matches('-').into()
}

/// A YAML string that no text can break out of.
fn quoted(text: &str) -> String {
    let escape = |c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn indented(text: &str, depth: usize) -> String {
    let lines = text.lines().map(|line| match line {
        "" => String::new(),
        line => format!("{:depth$}{line}", ""),
    });
    lines.collect::<Vec<_>>().join("\n")
}

impl Job {
    pub(crate) fn manifests(&self) -> String {
        let mut documents = vec![
            self.instructions() + &self.config_map(),
            self.secret("files", &self.files),
            self.secret("env", &self.secrets),
        ];
        if self.with_server {
            documents.extend([self.service(), self.deployment()]);
        }
        documents.push(self.job());
        documents.join("---\n")
    }

    fn start(&self) -> String {
        humantime::format_rfc3339_seconds(self.start_at).to_string()
    }

    fn instructions(&self) -> String {
        let (name, start) = (&self.name, self.start());
        let timeout = (self.time_left + SPARE_TIME).as_secs();
        let fetch = match &self.results_claim {
            None => format!(
                "kubectl logs -l job-name={name} --tail=-1 | lagswarm collect --out results"
            ),
            Some(claim) => format!(
                "(copy {} from the claim {} to results)",
                self.results_folder(),
                quoted(claim)
            ),
        };
        format!(
            "# The shards begin at {start}, so every pod must be up by then.\n\
             #   kubectl create -f THIS_FILE\n\
             #   kubectl wait job/{name} --for 'jsonpath={{.status.conditions[0].status}}=True' \
             --timeout {timeout}s\n\
             #   {fetch}\n\
             #   lagswarm report results/shard-* --out results/merged\n\
             #   kubectl delete -f THIS_FILE\n"
        )
    }

    fn results_folder(&self) -> String {
        format!("{}-{}", self.name, self.start().replace([':', '-'], ""))
    }

    fn header(&self, api: &str, kind: &str, suffix: &str) -> String {
        let name = &self.name;
        format!(
            "apiVersion: {api}\nkind: {kind}\nmetadata:\n  name: {name}{suffix}\n  labels:\n    \
             app.kubernetes.io/name: lagswarm\n    app.kubernetes.io/instance: {name}\n"
        )
    }

    fn config_map(&self) -> String {
        let is_plain = self.scenario.chars().all(|c| matches!(c, '\n' | ' '..='~'));
        let text = match is_plain {
            true => format!("|\n{}", indented(&self.scenario, 4)),
            false => quoted(&self.scenario),
        };
        self.header("v1", "ConfigMap", "") + &format!("data:\n  scenario.toml: {text}\n")
    }

    fn secret(&self, purpose: &str, data: &BTreeMap<String, Vec<u8>>) -> String {
        let entries = data
            .iter()
            .map(|(key, value)| format!("{}: \"{}\"", quoted(key), BASE64_STANDARD.encode(value)));
        let entries = entries.collect::<Vec<_>>().join(", ");
        self.header("v1", "Secret", &format!("-{purpose}")) + &format!("data: {{{entries}}}\n")
    }

    fn service(&self) -> String {
        let spec = format!(
            include_str!("service.yaml"),
            name = self.name,
            port = SERVER_PORT
        );
        self.header("v1", "Service", "-server") + &spec
    }

    fn deployment(&self) -> String {
        let (address, probe_host) = match self.one_node {
            true => ("127.0.0.1", "host: 127.0.0.1, "),
            false => ("0.0.0.0", ""),
        };
        let args = [
            "serve",
            SCENARIO,
            "--listen",
            &format!("{address}:{SERVER_PORT}"),
        ];
        let spec = format!(
            include_str!("deployment.yaml"),
            name = self.name,
            pod = self.pod("server", &args, "emptyDir: {}"),
            port = SERVER_PORT,
            probe_host = probe_host,
        );
        self.header("apps/v1", "Deployment", "-server") + &spec
    }

    fn job(&self) -> String {
        let shard = format!("$(JOB_COMPLETION_INDEX)/{}", self.shards);
        let out = format!(
            "/results/{}/shard-$(JOB_COMPLETION_INDEX)",
            self.results_folder()
        );
        let start = self.start();
        let mut args = vec![
            "run",
            SCENARIO,
            "--shard",
            &shard,
            "--start-at",
            &start,
            "--out",
            &out,
        ];
        let target = match self.one_node {
            true => format!("ws://127.0.0.1:{SERVER_PORT}"),
            false => format!("ws://{}-server:{SERVER_PORT}", self.name),
        };
        if self.with_server {
            args.extend(["--target", &target]);
        }
        let results = match &self.results_claim {
            Some(claim) => format!("persistentVolumeClaim: {{claimName: {}}}", quoted(claim)),
            None => {
                args.push("--print-folder");
                "emptyDir: {}".into()
            }
        };
        let spec = format!(
            include_str!("job.yaml"),
            shards = self.shards,
            deadline = (self.time_left + SPARE_TIME).as_secs(),
            pod = self.pod("swarm", &args, &results),
        );
        self.header("batch/v1", "Job", "") + &spec
    }

    /// A pod's spec. It ends within its one container, so that a caller can add to that.
    fn pod(&self, container: &str, args: &[&str], results: &str) -> String {
        let args: Vec<_> = args.iter().map(|arg| quoted(arg)).collect();
        let own_secret = format!("{}-env", self.name);
        let secrets = [&own_secret].into_iter().chain(&self.secret);
        let secrets = secrets.map(|name| format!("{{secretRef: {{name: {}}}}}", quoted(name)));
        let pod = format!(
            include_str!("pod.yaml"),
            name = self.name,
            host_network = self.one_node,
            dns_policy = if self.one_node {
                "Default"
            } else {
                "ClusterFirst"
            },
            results = results,
            container = container,
            image = quoted(&self.image),
            args = args.join(", "),
            secrets = secrets.collect::<Vec<_>>().join(", "),
            cpu = if self.one_node { "100m" } else { "1" },
        );
        indented(&pod, 6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_a_label() {
        assert_eq!(resource_name("Friday: 4G \"é\"\n"), "lagswarm-friday-4g");
        assert_eq!(resource_name("日本"), "lagswarm");
        assert_eq!(resource_name(&"ab ".repeat(50)).len(), 40);
    }

    #[test]
    fn text_stays_within_its_quotes() {
        assert_eq!(quoted("a\"\\\n\u{2028}"), r#""a\"\\\n\U00002028""#);
    }
}
