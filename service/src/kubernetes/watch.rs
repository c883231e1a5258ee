//! Follows the cluster's nodes, pods and other objects, and lists them afresh after any break.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;

use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use swarmfit_solver::formats::kubernetes::{Entry, KINDS, Kind, Metadata, Node, Pod};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::JoinSet;

use super::api::Fault;
use super::ledger::Ledger;

/// A watch is renewed this often, so a connection that died in silence is noticed soon after.
const WATCH_SECONDS: u32 = 30;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(4);
/// A kind that may not be read, or does not exist, is asked for again after this.
const UNREADABLE_PAUSE: Duration = Duration::from_secs(10);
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
    Objects(&'static Kind, Update<Entry>),
    /// The cluster has no such kind, or swarmfit may not list it.
    Unreadable(&'static Kind),
    /// Changes of this kind are being missed, until its next `All`.
    Lost(Source),
}

/// A kind's plural and its group.
type Source = (&'static str, &'static str);

fn source(kind: &Kind) -> Source {
    (kind.plural, kind.group)
}

/// The watches end when this is dropped.
pub struct Watches {
    changes: Receiver<Change>,
    stale: BTreeSet<Source>,
    _tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(client: &Client) -> Self {
        let ((sender, changes), mut tasks) = (mpsc::channel(MAX_QUEUED_CHANGES), JoinSet::new());
        let all = watcher::Config::default().timeout(WATCH_SECONDS);
        let unfinished = all.clone().fields("status.phase!=Succeeded,status.phase!=Failed");
        tasks.spawn(follow_core::<Node>(client.clone(), all.clone(), sender.clone()));
        tasks.spawn(follow_core::<Pod>(client.clone(), unfinished, sender.clone()));
        KINDS.iter().for_each(|kind| _ = tasks.spawn(follow_kind(client.clone(), kind, all.clone(), sender.clone())));
        let stale = KINDS.iter().map(source).chain([Node::SOURCE, Pod::SOURCE]).collect();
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
                Change::Nodes(Update::All(_)) => self.stale.remove(&Node::SOURCE),
                Change::Pods(Update::All(_)) => self.stale.remove(&Pod::SOURCE),
                Change::Objects(kind, Update::All(_)) | Change::Unreadable(kind) => self.stale.remove(&source(kind)),
                Change::Lost(kind) => self.stale.insert(*kind),
                _ => false,
            };
        }
        changes
    }

    /// Why the changes so far are not the whole truth, if they are not.
    pub fn gap(&self) -> Option<String> {
        let stale: Vec<&str> = self.stale.iter().map(|source| source.0).collect();
        (!stale.is_empty()).then(|| format!("it is reading the cluster's {}", stale.join(", ")))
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
            Self::Objects(kind, Update::All(entries)) => ledger.replace_objects(kind, Some(entries)),
            Self::Objects(_, Update::Set(entry)) => ledger.put_object(entry, true),
            Self::Objects(_, Update::Gone(entry)) => ledger.put_object(entry, false),
            Self::Unreadable(kind) => ledger.replace_objects(kind, None),
            Self::Lost(_) => {}
        }
    }
}

/// One watch, from its list to its first fault.
struct Watch<K, Item, ToChange> {
    api: kube::Api<K>,
    config: watcher::Config,
    source: Source,
    item: Item,
    change: ToChange,
    changes: Sender<Change>,
    pause: Duration,
}

impl<K, T, Item, ToChange> Watch<K, Item, ToChange>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    Item: Fn(K) -> Option<T>,
    ToChange: Fn(Update<T>) -> Change,
{
    /// A watch that resumes never says when it has caught up, so after a fault a new one starts from a list. With
    /// `is_missed`, nothing is decided while it lists.
    async fn run(&mut self, mut is_missed: bool) -> Fault {
        let mut events = pin!(watcher::watcher(self.api.clone(), self.config.clone()));
        let mut listed = Vec::new();
        loop {
            let update = match events.next().await {
                Some(Ok(Event::Init)) => {
                    listed.clear();
                    if std::mem::replace(&mut is_missed, true) {
                        let _ = self.changes.send(Change::Lost(self.source)).await;
                    }
                    continue;
                }
                Some(Ok(Event::InitApply(object))) => {
                    listed.extend((self.item)(object));
                    continue;
                }
                Some(Ok(Event::InitDone)) => Some(Update::All(std::mem::take(&mut listed))),
                Some(Ok(Event::Apply(object))) => (self.item)(object).map(Update::Set),
                Some(Ok(Event::Delete(object))) => (self.item)(object).map(Update::Gone),
                Some(Err(error)) => return fault(error),
                None => return Fault::unanswered("it ended"),
            };
            if !matches!(update, Some(Update::All(_))) {
                self.pause = FIRST_PAUSE;
            }
            if let Some(update) = update {
                let _ = self.changes.send((self.change)(update)).await;
            }
        }
    }

    async fn recover_from(&mut self, error: &Fault) {
        tracing::warn!(kind = self.source.0, %error, "the watch is lost");
        let _ = self.changes.send(Change::Lost(self.source)).await;
        tokio::time::sleep(self.pause).await;
        self.pause = MAX_PAUSE.min(self.pause * 2);
    }
}

async fn follow_core<T: Core>(client: Client, config: watcher::Config, changes: Sender<Change>) {
    let (api, item) = (kube::Api::<Slim<T>>::all(client), |own: Slim<T>| Some(own.object));
    let mut watch = Watch { api, config, source: T::SOURCE, item, change: T::change, changes, pause: FIRST_PAUSE };
    loop {
        let error = watch.run(true).await;
        watch.recover_from(&error).await;
    }
}

/// swarmfit does without a kind that it cannot read. So it does if an operator's webhook fails for a workload.
async fn follow_kind(client: Client, kind: &'static Kind, config: watcher::Config, changes: Sender<Change>) {
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group, kind.version, kind.name), kind.plural);
    let item = |object: DynamicObject| {
        let entry = serde_json::to_vec(&object).and_then(|json| kind.parse(&json));
        entry
            .inspect_err(|_| {
                tracing::warn!(
                    kind = kind.name,
                    name = object.metadata.name,
                    "an object cannot be read, and is left out"
                )
            })
            .ok()
    };
    let (api, change) = (kube::Api::all_with(client, &resource), |update| Change::Objects(kind, update));
    let (mut watch, mut is_readable, mut has_warned) =
        (Watch { api, config, source: source(kind), item, change, changes, pause: FIRST_PAUSE }, true, false);
    loop {
        let error = watch.run(is_readable).await;
        is_readable = !(matches!(error.status, Some(403 | 404)) || kind.is_workload() && error.status >= Some(500));
        if is_readable {
            watch.recover_from(&error).await;
            continue;
        }
        if error.status != Some(404) && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                kind = kind.plural,
                group = kind.group,
                status = error.status,
                "these objects cannot be read, so pods are placed without them"
            );
        }
        let _ = watch.changes.send(Change::Unreadable(kind)).await;
        tokio::time::sleep(UNREADABLE_PAUSE).await;
    }
}

fn fault(error: watcher::Error) -> Fault {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        error => Fault::unanswered(error.to_string()),
    }
}

/// A kind of the core API of which only what bears on placement is read.
trait Core: Clone + DeserializeOwned + Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const SOURCE: Source;
    fn metadata(&self) -> &Metadata;
    fn change(update: Update<Arc<Self>>) -> Change;
}

impl Core for Node {
    const KIND: &'static str = "Node";
    const SOURCE: Source = ("nodes", "");

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn change(update: Update<Arc<Self>>) -> Change {
        Change::Nodes(update)
    }
}

impl Core for Pod {
    const KIND: &'static str = "Pod";
    const SOURCE: Source = ("pods", "");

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
        T::SOURCE.0.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
