//! Follows the cluster's nodes, pods and disruption budgets, and lists them afresh after any break.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::ObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use swarmfit_solver::formats::kubernetes::{Metadata, Node, Pod};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::JoinSet;

use super::api::Fault;
use super::ledger::{Budget, Ledger};

/// A watch is renewed this often, so a connection that died in silence is noticed soon after.
const WATCH_SECONDS: u32 = 30;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(4);
const MAX_QUEUED_CHANGES: usize = 1024;

#[derive(Clone)]
pub enum Update<T> {
    /// Everything that exists.
    All(Vec<T>),
    Set(T),
    Gone(T),
}

#[derive(Clone)]
pub enum Change {
    Nodes(Update<Arc<Node>>),
    Pods(Update<Arc<Pod>>),
    /// By namespace and name; `None` for one that selects nothing.
    Budgets(Update<(String, Option<Budget>)>),
    /// Changes of this kind are being missed, until its next `All`.
    Lost(&'static str),
}

/// The watches end when this is dropped.
pub struct Watches {
    changes: Receiver<Change>,
    stale: BTreeSet<&'static str>,
    _tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(client: &Client, with_budgets: bool) -> Self {
        let (sender, changes) = mpsc::channel(MAX_QUEUED_CHANGES);
        let (mut tasks, mut stale) = (JoinSet::new(), BTreeSet::from([Node::PLURAL, Pod::PLURAL]));
        let all = watcher::Config::default().timeout(WATCH_SECONDS);
        let unfinished = all.clone().fields("status.phase!=Succeeded,status.phase!=Failed");
        tasks.spawn(follow::<Slim<Node>>(client.clone(), all.clone(), sender.clone()));
        tasks.spawn(follow::<Slim<Pod>>(client.clone(), unfinished, sender.clone()));
        if with_budgets {
            stale.insert(PodDisruptionBudget::NAME);
            tasks.spawn(follow::<PodDisruptionBudget>(client.clone(), all, sender));
        }
        Self { changes, stale, _tasks: tasks }
    }

    /// Waits for at least one change.
    pub async fn next(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        if self.changes.recv_many(&mut changes, MAX_QUEUED_CHANGES).await == 0 {
            std::future::pending::<()>().await;
        }
        for change in &changes {
            match change {
                Change::Nodes(Update::All(_)) => self.stale.remove(Node::PLURAL),
                Change::Pods(Update::All(_)) => self.stale.remove(Pod::PLURAL),
                Change::Budgets(Update::All(_)) => self.stale.remove(PodDisruptionBudget::NAME),
                Change::Lost(kind) => self.stale.insert(kind),
                _ => false,
            };
        }
        changes
    }

    /// Why the changes so far are not the whole truth, if they are not.
    pub fn gap(&self) -> Option<String> {
        let stale: Vec<&str> = self.stale.iter().copied().collect();
        (!stale.is_empty()).then(|| format!("it is reading the cluster's {}", stale.join(" and ")))
    }
}

impl Change {
    pub fn apply(self, ledger: &mut Ledger) {
        match self {
            Self::Nodes(Update::All(nodes)) => ledger.replace_nodes(nodes),
            Self::Nodes(Update::Set(node)) => ledger.set_node(node),
            Self::Nodes(Update::Gone(node)) => ledger.remove_node(&node.metadata.name),
            Self::Pods(Update::All(pods)) => ledger.replace_pods(pods),
            Self::Pods(Update::Set(pod)) => ledger.set_pod(pod),
            Self::Pods(Update::Gone(pod)) => ledger.remove_pod(&pod.metadata.uid),
            Self::Budgets(Update::All(all)) => {
                ledger.replace_budgets(all.into_iter().filter_map(|(key, budget)| Some((key, budget?))));
            }
            Self::Budgets(Update::Set((key, budget))) => ledger.set_budget(key, budget),
            Self::Budgets(Update::Gone((key, _))) => ledger.set_budget(key, None),
            Self::Lost(_) => {}
        }
    }
}

/// A watch that resumes never says when it has caught up, so after an error a new one starts from a list.
async fn follow<K: Watched>(client: Client, config: watcher::Config, changes: Sender<Change>) {
    let mut pause = FIRST_PAUSE;
    loop {
        let mut events = pin!(watcher::watcher(kube::Api::<K>::all(client.clone()), config.clone()));
        let mut listed = Vec::new();
        let error = loop {
            let update = match events.next().await {
                Some(Ok(Event::Init)) => {
                    listed.clear();
                    let _ = changes.send(Change::Lost(K::NAME)).await;
                    continue;
                }
                Some(Ok(Event::InitApply(object))) => {
                    listed.push(object.into_item());
                    continue;
                }
                Some(Ok(Event::InitDone)) => Update::All(std::mem::take(&mut listed)),
                Some(Ok(Event::Apply(object))) => Update::Set(object.into_item()),
                Some(Ok(Event::Delete(object))) => Update::Gone(object.into_item()),
                Some(Err(error)) => break cause(error),
                None => break "it ended".into(),
            };
            if !matches!(update, Update::All(_)) {
                pause = FIRST_PAUSE;
            }
            let _ = changes.send(K::change(update)).await;
        };
        tracing::warn!(kind = K::NAME, error, "the watch is lost");
        let _ = changes.send(Change::Lost(K::NAME)).await;
        tokio::time::sleep(pause).await;
        pause = MAX_PAUSE.min(pause * 2);
    }
}

fn cause(error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => Fault::from(error).to_string(),
        error => error.to_string(),
    }
}

trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static {
    const NAME: &'static str;
    type Item: Send;

    fn into_item(self) -> Self::Item;
    fn change(update: Update<Self::Item>) -> Change;
}

impl Watched for PodDisruptionBudget {
    const NAME: &'static str = "disruption budgets";
    type Item = (String, Option<Budget>);

    /// A status that lags its spec allows nothing, as in the API server.
    fn into_item(self) -> Self::Item {
        let namespace = self.metadata.namespace.unwrap_or_default();
        let key = format!("{namespace}/{}", self.metadata.name.unwrap_or_default());
        let status = self.status.filter(|status| status.observed_generation >= self.metadata.generation);
        let allowed = status.and_then(|status| Option::<i32>::from(status.disruptions_allowed));
        let disruptions_allowed = allowed.and_then(|allowed| usize::try_from(allowed).ok()).unwrap_or(0);
        let selector = self.spec.and_then(|spec| spec.selector?.try_into().ok());
        (key, selector.map(|selector| Budget { namespace, selector, disruptions_allowed }))
    }

    fn change(update: Update<Self::Item>) -> Change {
        Change::Budgets(update)
    }
}

/// A kind of the core API of which only what bears on placement is read.
trait Core: Clone + DeserializeOwned + Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;

    fn metadata(&self) -> &Metadata;
    fn change(update: Update<Arc<Self>>) -> Change;
}

impl Core for Node {
    const KIND: &'static str = "Node";
    const PLURAL: &'static str = "nodes";

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn change(update: Update<Arc<Self>>) -> Change {
        Change::Nodes(update)
    }
}

impl Core for Pod {
    const KIND: &'static str = "Pod";
    const PLURAL: &'static str = "pods";

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn change(update: Update<Arc<Self>>) -> Change {
        Change::Pods(update)
    }
}

/// Such an object, with the one field that the watcher needs in its own form.
#[derive(Debug, Clone)]
struct Slim<T> {
    meta: ObjectMeta,
    object: Arc<T>,
}

impl<'de, T: Core> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let object = T::deserialize(input)?;
        let resource_version = Some(object.metadata().resource_version.clone());
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, object: Arc::new(object) })
    }
}

impl<T: Core> Watched for Slim<T> {
    const NAME: &'static str = T::PLURAL;
    type Item = Arc<T>;

    fn into_item(self) -> Arc<T> {
        self.object
    }

    fn change(update: Update<Arc<T>>) -> Change {
        T::change(update)
    }
}

impl<T: Core> Resource for Slim<T> {
    type DynamicType = ();
    type Scope = k8s_openapi::ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        T::KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        T::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
