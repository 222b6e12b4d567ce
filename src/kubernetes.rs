//! Manifests that run a scenario as an Indexed Job.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The scenario and its files are mounted here.
const SCENARIO: &str = "/scenario/scenario.toml";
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

impl ShardedJob {
    /// The manifests as YAML, under a comment that says how to use them.
    pub(crate) fn manifests(&self) -> anyhow::Result<String> {
        let scenario = json!({"scenario.toml": self.scenario});
        let mut documents = vec![
            self.resource("v1", "ConfigMap", "", "data", scenario),
            self.secret("-files", &self.files),
            self.secret("-env", &self.secrets),
        ];
        if self.with_server {
            documents.extend(self.server());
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
            // Debug escapes line breaks, which would end the comment.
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
    fn server(&self) -> [Value; 2] {
        let mut probe = json!({"path": "/health", "port": SERVER_PORT});
        let mut listen = format!("0.0.0.0:{SERVER_PORT}");
        if self.one_node {
            probe["host"] = "127.0.0.1".into();
            listen = format!("127.0.0.1:{SERVER_PORT}");
        }
        let mut pod = self.pod("server", &["serve", SCENARIO, "--listen", &listen], None);
        pod["containers"][0]["readinessProbe"] = json!({"httpGet": probe, "periodSeconds": 2});
        let labels = json!({"lagswarm-server": self.name});
        let service = json!({"selector": labels, "ports": [{"name": "game", "port": SERVER_PORT}]});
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
        let target = match self.one_node {
            true => format!("ws://127.0.0.1:{SERVER_PORT}"),
            false => format!("ws://{}-server:{SERVER_PORT}", self.name),
        };
        if self.with_server {
            args.extend(["--target", &target]);
        }
        args.extend(self.results_claim.is_none().then_some("--print-folder"));
        let mut pod = self.pod("swarm", &args, self.results_claim.as_deref());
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
    fn pod(&self, container: &str, args: &[&str], results_claim: Option<&str>) -> Value {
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
                "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}},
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
}
