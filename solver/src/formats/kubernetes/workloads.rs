//! The pods that run as one, by the labels of the controllers and schedulers that make them.

use serde_json::Value;

use super::objects::{Metadata, Pod};
use super::{GANG, GANG_SIZE};

/// Ours, and those of the coscheduling plugin, new and old.
const GANG_LABELS: [&str; 3] = [GANG, "scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name"];
const GANG_SIZE_LABELS: [&str; 2] = [GANG_SIZE, "pod-group.scheduling.sigs.k8s.io/min-available"];

/// What names a PodGroup: Volcano's annotations, KAI's, and the label of scheduler-plugins.
const POD_GROUP_KEYS: [&str; 4] = [
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "pod-group-name",
    "scheduling.x-k8s.io/pod-group",
];
const KUEUE_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const KUEUE_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
const LEADER_WORKER_SET: &str = "leaderworkerset.sigs.k8s.io/name";
const LEADER_WORKER_GROUP: &str = "leaderworkerset.sigs.k8s.io/group-index";
const LEADER_WORKER_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
/// Labels whose value names a whole job, each with its kind.
const JOB_LABELS: [(&str, &str); 3] = [
    ("jobset.sigs.k8s.io/jobset-name", "jobset"),
    ("training.kubeflow.org/job-name", "kubeflow"),
    ("ray.io/cluster", "ray"),
];
/// Kubeflow's kinds, for operators that set no such label.
const KUBEFLOW_KINDS: [&str; 6] = ["PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob"];
const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Pods that start together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gang {
    /// It begins with its namespace and a slash.
    pub name: String,
    /// How many pods it needs, if that is known.
    pub size: Option<u32>,
    /// A label of ours or of the coscheduling plugin names it.
    pub is_labelled: bool,
    /// The one that states its size.
    pub(super) object: Option<ObjectKey>,
}

/// An object's [family](family_of), and its namespace and name.
pub(super) type ObjectKey = (&'static str, String);

/// What the kinds of object that describe gangs in one way have in common.
pub(super) fn family_of(kind: &str) -> Option<&'static str> {
    match kind {
        "PodGroup" => Some("podgroup"),
        "JobSet" => Some("jobset"),
        "LeaderWorkerSet" => Some("lws"),
        "RayCluster" => Some("ray"),
        _ => KUBEFLOW_KINDS.contains(&kind).then_some("kubeflow"),
    }
}

/// How many pods an object's gang needs. Zero if some are made only after others have started.
pub(super) fn size_of(family: &str, metadata: &Metadata, spec: &Value) -> u32 {
    let (count, list) = (
        |value: &Value, default: u64| value.as_u64().unwrap_or(default).min(u32::MAX.into()),
        |key: &str| spec[key].as_array().into_iter().flatten(),
    );
    let sum = |counts: &mut dyn Iterator<Item = u64>| counts.fold(0, u64::saturating_add);
    let is_staged = metadata.annotations.keys().any(|key| key.ends_with("/exclusive-topology"))
        || spec["startupPolicy"] == "LeaderReady"
        || spec["startupPolicy"]["startupPolicyOrder"] == "InOrder"
        || list("replicatedJobs").any(|job| job["dependsOn"].get(0).is_some());
    let size = match family {
        _ if is_staged => 0,
        "jobset" => sum(&mut list("replicatedJobs").map(|job| {
            let own = &job["template"]["spec"];
            count(&job["replicas"], 1) * count(&own["parallelism"], 1).min(count(&own["completions"], u64::MAX))
        })),
        "lws" => count(&spec["leaderWorkerTemplate"]["size"], 1),
        "ray" => {
            let least = if spec["enableInTreeAutoscaling"] == true { "minReplicas" } else { "replicas" };
            let groups = list("workerGroupSpecs").filter(|group| group["suspend"] != true);
            sum(&mut groups.map(|group| count(&group[least], 0) * count(&group["numOfHosts"], 1)).chain([1]))
        }
        "kubeflow" => {
            let lists = spec.as_object().into_iter().flatten().filter(|member| member.0.ends_with("ReplicaSpecs"));
            let roles = lists.filter_map(|member| member.1.as_object()).flatten();
            let is_late = |role: &str| role == "Launcher" && spec["launcherCreationPolicy"] == "WaitForWorkersReady";
            let all = sum(&mut roles.filter(|role| !is_late(role.0)).map(|role| count(&role.1["replicas"], 1)));
            count(
                &spec["runPolicy"]["schedulingPolicy"]["minAvailable"],
                count(&spec["elasticPolicy"]["minReplicas"], all),
            )
        }
        _ => count(&spec["minMember"], 0),
    };
    size.try_into().unwrap_or(u32::MAX)
}

impl Pod {
    /// A label or an annotation that is not empty.
    pub(super) fn mark(&self, key: &str) -> Option<&str> {
        let value = self.metadata.labels.get(key).or(self.metadata.annotations.get(key));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The gang that a label of ours, a scheduler or its controller puts it in.
    pub fn gang(&self) -> Option<Gang> {
        let of_pod_group = || {
            let name = self.pod_group()?;
            Some(Gang { object: Some(("podgroup", name.clone())), name, size: None, is_labelled: false })
        };
        self.labelled_gang().or_else(of_pod_group).or_else(|| self.controllers_gang())
    }

    /// The PodGroup that it names, with its namespace.
    fn pod_group(&self) -> Option<String> {
        POD_GROUP_KEYS.iter().find_map(|key| self.mark(key)).map(|name| format!("{}/{name}", self.namespace()))
    }

    pub(super) fn labelled_gang(&self) -> Option<Gang> {
        let name = GANG_LABELS.iter().find_map(|key| self.metadata.labels.get(*key).filter(|name| !name.is_empty()))?;
        let (name, size) =
            (format!("{}/{name}", self.namespace()), GANG_SIZE_LABELS.iter().find_map(|key| self.mark(key)));
        let object = self.pod_group().filter(|group| *group == name).map(|key| ("podgroup", key));
        Some(Gang {
            name,
            size: size.and_then(|size| size.parse().ok()).filter(|&size| size > 0),
            is_labelled: true,
            object,
        })
    }

    pub(super) fn controllers_gang(&self) -> Option<Gang> {
        let gang = |family: &'static str, name: &str, size: Option<&str>| Gang {
            name: format!("{}/{family}/{name}", self.namespace()),
            size: size.and_then(|size| size.parse().ok()).filter(|&size| size > 0),
            is_labelled: false,
            object: (!["kueue", "job"].contains(&family)).then(|| (family, format!("{}/{name}", self.namespace()))),
        };
        let of_kueue = || Some(gang("kueue", self.mark(KUEUE_GROUP)?, self.mark(KUEUE_SIZE)));
        let of_leader = || {
            let set = gang("lws", self.mark(LEADER_WORKER_SET)?, self.mark(LEADER_WORKER_SIZE));
            Some(Gang { name: format!("{}-{}", set.name, self.mark(LEADER_WORKER_GROUP).unwrap_or("0")), ..set })
        };
        let of_label = || JOB_LABELS.iter().find_map(|(key, kind)| Some(gang(kind, self.mark(key)?, None)));
        let of_owner = || {
            self.metadata.owner_references.iter().find_map(|owner| match owner.kind.as_str() {
                "Job" => self.mark(COMPLETION_INDEX).map(|_| gang("job", &owner.name, None)),
                "RayCluster" => Some(gang("ray", &owner.name, None)),
                kind => KUBEFLOW_KINDS.contains(&kind).then(|| gang("kubeflow", &owner.name, None)),
            })
        };
        of_kueue().or_else(of_leader).or_else(of_label).or_else(of_owner)
    }
}
