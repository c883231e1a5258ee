//! `POST /v1/extender/{filter,prioritize,bind,preempt}`.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{FromRef, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::post;
use swarmfit_solver::formats::kubernetes::ClaimWrite;

use super::background::work_on;
use super::forward::{FORWARDED, Forwarder};
use super::leader::Leader;
use super::lease::{Election, Role};
use super::ledger::{Ledger, Verdict};
use super::protocol::{self, Bind, Offer};
use crate::http::{self, Access, Context, Gate, JsonBody, Problem};

#[derive(Clone)]
struct Extender {
    election: Arc<Election>,
    forwarder: Arc<Forwarder>,
    gate: Arc<Gate>,
}

impl FromRef<Extender> for Arc<Gate> {
    fn from_ref(extender: &Extender) -> Self {
        Arc::clone(&extender.gate)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Filter,
    Prioritize,
    Bind,
    Preempt,
}

impl Verb {
    const ALL: [Self; 4] = [Self::Filter, Self::Prioritize, Self::Bind, Self::Preempt];

    fn path(self) -> &'static str {
        match self {
            Self::Filter => "/v1/extender/filter",
            Self::Prioritize => "/v1/extender/prioritize",
            Self::Bind => "/v1/extender/bind",
            Self::Preempt => "/v1/extender/preempt",
        }
    }
}

enum Failure {
    Request(Problem),
    /// It may work a moment later.
    ForNow(String),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Request(problem)
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::ForNow(cause)
    }
}

pub fn router(election: Arc<Election>, forwarder: Forwarder, context: &Context) -> Router {
    let route = |router: Router<Extender>, verb: Verb| {
        let handler = move |State(extender): State<Extender>, access: Access, headers: HeaderMap, body: JsonBody| {
            extender.handle(verb, access, headers.contains_key(FORWARDED), body)
        };
        router.route(verb.path(), post(handler))
    };
    let extender = Extender { election, forwarder: Arc::new(forwarder), gate: Arc::clone(&context.gate) };
    Verb::ALL.into_iter().fold(Router::new(), route).with_state(extender)
}

impl Extender {
    async fn handle(self, verb: Verb, access: Access, is_forwarded: bool, body: JsonBody) -> Result<Response, Problem> {
        access.require_write()?;
        let JsonBody { bytes, ticket } = body;
        // A large gang's bind calls all wait at once, and must not fill the queue that its last filter call needs.
        let _ticket = (verb != Verb::Bind).then_some(ticket);
        let answer = match self.election.role() {
            Role::Leading(leader) => lead(leader, verb, bytes).await,
            Role::Following(Some(address)) if !address.is_empty() && !is_forwarded => {
                self.election.settings.metrics.forwarded_calls.inc();
                self.forwarder.send(&address, verb.path(), bytes).await.map_err(Failure::ForNow)
            }
            Role::Following(Some(address)) if address.is_empty() => {
                Err(Failure::ForNow("another replica leads, and was started with no --peer-address".into()))
            }
            Role::Following(_) => Err(Failure::ForNow("no replica leads just now".into())),
        };
        // The scheduler drops the body of any answer but 200, and only these two verbs have a place for an error.
        let document = match answer {
            Ok(document) => document,
            Err(Failure::Request(problem)) => return Err(problem),
            Err(Failure::ForNow(cause)) if matches!(verb, Verb::Filter | Verb::Bind) => protocol::outcome(Some(&cause)),
            Err(Failure::ForNow(cause)) => {
                return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", &cause, "try again shortly"));
            }
        };
        Ok(http::json_response(document.into_bytes()))
    }
}

async fn lead(leader: Arc<Leader>, verb: Verb, body: Vec<u8>) -> Result<String, Failure> {
    if verb == Verb::Filter {
        leader.let_bindings_catch_up().await;
    }
    if let Some(obstacle) = leader.obstacle() {
        return Err(format!("the leader cannot decide yet: {obstacle}").into());
    }
    if verb == Verb::Bind {
        let Bind { uid, node } = protocol::parse(&body)?;
        return Ok(protocol::outcome(leader.bind(uid, node).await.err().as_deref()));
    }
    // Evictions start from within the work, which runs to its end even if the caller leaves.
    let term = Arc::clone(&leader);
    let work = move |ledger: &mut Ledger| {
        ledger.set_policy(&term.policy());
        let reply = if verb == Verb::Preempt { preempt(ledger, &body) } else { filter(ledger, verb, &body) };
        term.carry_out(&mut ledger.take_orders());
        reply
    };
    let (document, writes) = work_on(&leader.ledger, work).await??;
    if !writes.is_empty() {
        tokio::spawn(async move { leader.allocate(&writes).await })
            .await
            .map_err(|_| "allocating failed".to_owned())??;
    }
    Ok(document)
}

/// The answer, and the claims to write before it is given.
type Reply = Result<(String, Vec<ClaimWrite>), Failure>;

fn preempt(ledger: &mut Ledger, body: &[u8]) -> Reply {
    let (pod, proposals) = protocol::read_preempt(body)?;
    let accepted = match ledger.catalogue().wants_gpus(&pod) {
        true => Vec::from_iter(ledger.preempt(&pod, proposals, Instant::now())),
        false => proposals,
    };
    Ok((protocol::accepting(accepted), Vec::new()))
}

fn filter(ledger: &mut Ledger, verb: Verb, body: &[u8]) -> Reply {
    let offer = Offer::read(body)?;
    let (node, reason, writes) = match ledger.decide(&offer.pod, &offer.candidates(), Instant::now()) {
        Verdict::Anywhere => (None, None, Vec::new()),
        Verdict::Node(node) => (Some(node), None, Vec::new()),
        Verdict::Allocate(writes) => {
            (None, Some("its devices have been chosen, and it is tried again with them".into()), writes)
        }
        Verdict::Wait(reason) => (None, Some(reason), Vec::new()),
        Verdict::Retry(cause) => return Err(cause.into()),
    };
    let document = match reason {
        _ if verb == Verb::Prioritize => offer.scores(node.as_deref()),
        Some(reason) => offer.refusing(&reason),
        None => offer.passing(node.as_deref()),
    };
    Ok((document, writes))
}
