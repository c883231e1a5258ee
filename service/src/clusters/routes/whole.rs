//! Clusters as wholes.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use swarmfit_solver::cluster::{Description, View, Waiter, write_snapshot};

use super::app::Shared;
use super::call::Call;
use super::reply::{Outcome, refusal};
use crate::clusters::clock::now_ms;
use crate::clusters::contents::Contents;
use crate::clusters::documents::{ClusterDocument, ClusterList, Outline, to_json};
use crate::clusters::handle::{Intent, Transaction};
use crate::http::{JsonBody, Problem};

pub(super) async fn list(State(Shared(app)): State<Shared>) -> Result<Json<ClusterList>, Problem> {
    let (gate, registry) = (&app.context.gate, app.registry.clone());
    let read_all =
        move |_: &_| {
            let handles = registry.handles().into_iter();
            Ok(Vec::from_iter(handles.map(|handle| {
                handle.read(&registry.store, |contents| Outline::new(&handle.name, &contents.cluster, 0))
            })))
        };
    let mut clusters = Vec::new();
    for pending in gate.run(gate.admit()?, read_all).await? {
        clusters.extend(pending.durable().await.map(|(outline, version)| Outline { version, ..outline }));
    }
    Ok(Json(ClusterList { clusters }))
}

pub(super) async fn put(call: Call, body: JsonBody) -> Outcome {
    let read = |call: &Call, bytes| Description::from_json(bytes, call.app.registry.attributes());
    call.change(Intent::Put, body, read, |call, transaction, description| {
        let warnings = description.settings.as_ref().map(|settings| settings.warnings.clone()).unwrap_or_default();
        transaction.contents.cluster.replace(description, transaction.now_ms).map_err(refusal)?;
        transaction.contents.cluster.inherit(&call.app.context.defaults)?;
        outline_with_warnings(call, transaction, warnings)
    })
    .await
}

/// Compiles the scheduler too, so that the next placement does not have to.
pub(super) fn outline_with_warnings(call: &Call, transaction: &mut Transaction, mut warnings: Vec<String>) -> Outcome {
    warnings.extend(transaction.contents.cluster.warm_up(transaction.now_ms)?);
    transaction
        .reply(&Outline { warnings, ..Outline::new(&call.name, &transaction.contents.cluster, transaction.version()) })
}

pub(super) async fn delete(call: Call) -> Outcome {
    let body = call.no_body()?;
    call.change(
        Intent::Delete,
        body,
        |_, _| Ok(()),
        |call, transaction, ()| {
            transaction.reply(&Outline::new(&call.name, &transaction.contents.cluster, transaction.version() + 1))
        },
    )
    .await
}

pub(super) async fn get(call: Call) -> Outcome {
    call.read(everything, |call, (view, waiting), version| {
        let survey = view.survey(waiting.iter().map(|waiter| &**waiter))?;
        to_json(&ClusterDocument::new(&call.name, version, &view, &survey, &waiting))
    })
    .await
}

pub(super) async fn snapshot(call: Call) -> Outcome {
    call.read(everything, |_, (view, waiting), _| {
        let mut json = Vec::new();
        write_snapshot(&mut json, &view, &waiting, now_ms()).map_err(|error| Problem::internal(&error.to_string()))?;
        Ok(json)
    })
    .await
}

fn everything(_: &Call, contents: &mut Contents) -> (Arc<View>, Vec<Arc<Waiter>>) {
    (contents.cluster.view(), contents.cluster.waiting(now_ms()))
}
