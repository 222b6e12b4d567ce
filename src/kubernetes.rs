//! Manifests that run a scenario as an Indexed Job.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The scenario and its files are mounted here.
const SCENARIO: &str = "/scenario/scenario.toml";
const MAX_NAME_BYTES: usize = 253;
const SERVER_PORT: u16 = 9000;
/// The time after its planned end at which Kubernetes ends a Job.
const SPARE_TIME: Duration = Duration::from_secs(300);

pub(crate) struct ShardedJob {
    /// From [`resource_name`].
    pub(crate) name: String,
    pub(crate) image: String,
    pub(crate) shards: u32,
    pub(crate) start_at: Timestamp,
    /// From now to the planned end.
    pub(crate) time_left: Duration,
    pub(crate) scenario: String,
    /// What the scenario reads, by file name.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// Environment variables.
    pub(crate) secrets: BTreeMap<String, Vec<u8>>,
    /// An existing Secret with more of them.
    pub(crate) secret: Option<String>,
    pub(crate) swarm_memory_mib: u64,
    /// The memory of the reference server; `None` when it is not deployed.
    pub(crate) server_memory_mib: Option<u64>,
    /// Where results go; `None` for the pods' logs.
    pub(crate) results_claim: Option<String>,
    pub(crate) one_node: bool,
    /// Whether the reference game goes over UDP.
    pub(crate) uses_udp: bool,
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

/// Accepts what Kubernetes takes as the name of a Secret or a claim: a DNS subdomain (RFC 1123).
pub(crate) fn parse_name(name: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|c| is_plain(c) || c == '-')
    };
    match name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label) {
        true => Ok(name.into()),
        false => Err(format!(
            "a Kubernetes name has up to {MAX_NAME_BYTES} lower-case letters, digits, `-` and `.`, \
             and each part between dots begins and ends with a letter or a digit"
        )),
    }
}

/// Kubernetes leaves the rest of an image's name to the node.
pub(crate) fn parse_image(image: &str) -> Result<String, String> {
    match !image.is_empty() && image.trim() == image {
        true => Ok(image.into()),
        false => Err("an image's name cannot be empty, or begin or end with a space".into()),
    }
}

/// Whether a name can be both the key of a Secret and an environment variable of a pod.
pub(crate) fn is_variable_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let begins_well = name.starts_with(|c: char| !c.is_ascii_digit()) && !name.starts_with("..");
    begins_well && name != "." && name.len() <= MAX_NAME_BYTES && name.chars().all(is_allowed)
}

impl ShardedJob {
    /// The manifests as YAML, under a comment that says how to use them.
    pub(crate) fn manifests(&self) -> anyhow::Result<String> {
        let scenario = json!({"scenario.toml": self.scenario});
        let mut documents = vec![
            self.resource("v1", "ConfigMap", "", "data", scenario),
            self.secret("-files", &self.files),
            self.secret("-env", &self.secrets),
        ];
        if let Some(memory_mib) = self.server_memory_mib {
            documents.extend(self.server(memory_mib));
        }
        documents.push(self.job());
        Ok(self.instructions() + &serde_saphyr::to_string_multiple(&documents)?)
    }

    fn deadline_s(&self) -> u64 {
        (self.time_left + SPARE_TIME).as_secs()
    }

    fn instructions(&self) -> String {
        let (name, start, timeout) = (&self.name, self.start_at, self.deadline_s());
        let folder = self.results_folder();
        let fetch = match &self.results_claim {
            None => format!(
                "kubectl logs -l job-name={name} --tail=-1 | lagswarm collect --out results"
            ),
            Some(claim) => format!("(copy {folder} from the claim {claim:?} to results)"),
        };
        format!(
            "# The shards begin at {start:.0}, so every pod must be up by then.\n\
             #   kubectl create -f THIS_FILE\n\
             #   kubectl wait job/{name} --for 'jsonpath={{.status.conditions[0].status}}=True' \
             --timeout {timeout}s\n\
             #   {fetch}\n\
             #   lagswarm report results/shard-* --out results/merged\n\
             #   kubectl delete -f THIS_FILE\n"
        )
    }

    fn results_folder(&self) -> String {
        format!("{}-{}", self.name, self.start_at.strftime("%Y%m%dT%H%M%SZ"))
    }

    fn resource(&self, api: &str, kind: &str, suffix: &str, key: &str, body: Value) -> Value {
        let name = &self.name;
        let labels =
            json!({"app.kubernetes.io/name": "lagswarm", "app.kubernetes.io/instance": name});
        let metadata = json!({"name": format!("{name}{suffix}"), "labels": labels});
        json!({"apiVersion": api, "kind": kind, "metadata": metadata, key: body})
    }

    fn secret(&self, suffix: &str, data: &BTreeMap<String, Vec<u8>>) -> Value {
        let encode = |(key, value)| (key, BASE64_STANDARD.encode(value));
        let data = data.iter().map(encode).collect();
        self.resource("v1", "Secret", suffix, "data", data)
    }

    /// The reference server's Service and Deployment.
    fn server(&self, memory_mib: u64) -> [Value; 2] {
        let mut probe = json!({"path": "/health", "port": SERVER_PORT});
        let mut listen = format!("0.0.0.0:{SERVER_PORT}");
        if self.one_node {
            probe["host"] = "127.0.0.1".into();
            listen = format!("127.0.0.1:{SERVER_PORT}");
        }
        let args = ["serve", SCENARIO, "--listen", &listen];
        let mut pod = self.pod("server", &args, memory_mib, None);
        pod["containers"][0]["readinessProbe"] = json!({"httpGet": probe, "periodSeconds": 2});
        let labels = json!({"lagswarm-server": self.name});
        let mut ports = vec![json!({"name": "game", "port": SERVER_PORT})];
        if self.uses_udp {
            ports.push(json!({"name": "game-udp", "port": SERVER_PORT, "protocol": "UDP"}));
        }
        let service = json!({"selector": labels, "ports": ports});
        let deployment = json!({
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        [
            self.resource("v1", "Service", "-server", "spec", service),
            self.resource("apps/v1", "Deployment", "-server", "spec", deployment),
        ]
    }

    fn job(&self) -> Value {
        let shard = format!("$(JOB_COMPLETION_INDEX)/{}", self.shards);
        let (start, folder) = (format!("{:.0}", self.start_at), self.results_folder());
        let out = format!("/results/{folder}/shard-$(JOB_COMPLETION_INDEX)");
        let mut args = vec!["run", SCENARIO, "--shard", &shard];
        args.extend(["--start-at", &start, "--out", &out]);
        let scheme = if self.uses_udp { "udp" } else { "ws" };
        let target = match self.one_node {
            true => format!("{scheme}://127.0.0.1:{SERVER_PORT}"),
            false => format!("{scheme}://{}-server:{SERVER_PORT}", self.name),
        };
        if self.server_memory_mib.is_some() {
            args.extend(["--target", &target]);
        }
        args.extend(self.results_claim.is_none().then_some("--print-folder"));
        let mut pod = self.pod(
            "swarm",
            &args,
            self.swarm_memory_mib,
            self.results_claim.as_deref(),
        );
        pod["restartPolicy"] = "Never".into();
        let spec = json!({
            "completionMode": "Indexed",
            "completions": self.shards,
            "parallelism": self.shards,
            // A shard is never tried again, and one that fails leaves the others running.
            "backoffLimitPerIndex": 0,
            "activeDeadlineSeconds": self.deadline_s(),
            "template": {"spec": pod},
        });
        self.resource("batch/v1", "Job", "", "spec", spec)
    }

    /// The spec of a pod with one container.
    fn pod(
        &self,
        container: &str,
        args: &[&str],
        memory_mib: u64,
        results_claim: Option<&str>,
    ) -> Value {
        let name = &self.name;
        let secrets = std::iter::once(format!("{name}-env")).chain(self.secret.clone());
        let secrets = secrets.map(|name| json!({"secretRef": {"name": name}}));
        let files = format!("{name}-files");
        let sources = json!([{"configMap": {"name": name}}, {"secret": {"name": files}}]);
        let results = match results_claim {
            Some(name) => json!({"name": "results", "persistentVolumeClaim": {"claimName": name}}),
            None => json!({"name": "results", "emptyDir": {}}),
        };
        let cpu = if self.one_node { "100m" } else { "1" };
        json!({
            "hostNetwork": self.one_node,
            "dnsPolicy": if self.one_node { "Default" } else { "ClusterFirst" },
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "fsGroup": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumes": [{"name": "scenario", "projected": {"sources": sources}}, results],
            "containers": [{
                "name": container,
                "image": self.image,
                "imagePullPolicy": "IfNotPresent",
                "args": args,
                "envFrom": secrets.collect::<Value>(),
                "resources": {"requests": {"cpu": cpu, "memory": format!("{memory_mib}Mi")}},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [
                    {"name": "scenario", "mountPath": "/scenario", "readOnly": true},
                    {"name": "results", "mountPath": "/results"},
                ],
            }],
        })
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
    fn names_follow_the_rules_of_kubernetes() {
        for name in ["a", "0", "my-secret.v2", &"a".repeat(253)] {
            assert!(parse_name(name).is_ok(), "{name}");
        }
        for name in [
            "",
            "Mine",
            "my_secret",
            "-a",
            "a-.b",
            "a..b",
            "é",
            &"a".repeat(254),
        ] {
            assert!(parse_name(name).is_err(), "{name}");
        }
        assert!(is_variable_name("_my.KEY-2"));
        assert!(
            !["", "2KEY", "A B", "..a", "clé"]
                .into_iter()
                .any(is_variable_name)
        );
    }
}
