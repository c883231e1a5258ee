//! Elects the one replica that binds, through a Lease. No replica trusts another's clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Method;
use axum::http::uri::Authority;
use parking_lot::RwLock;
use serde_json::{Value, json};

use super::api::{self, Fault};
use super::fence::{Fence, LEASE_TIME};
use super::leader::{Leader, Settings};
use crate::http::{Condition, Context};

const RETRY_PERIOD: Duration = Duration::from_secs(1);
const ADDRESS: &str = "swarmfit.io/address";

#[derive(Clone)]
pub enum Role {
    Leading(Arc<Leader>),
    /// With the leader's address, if there is a leader and it gave one.
    Following(Option<String>),
}

pub struct Election {
    pub settings: Settings,
    role: RwLock<Role>,
    identity: String,
    address: Option<String>,
    name: String,
    /// The path of the namespace's Leases.
    leases: String,
}

/// Another replica's Lease, and when it was first seen so.
struct ObservedLease {
    version: Value,
    ends: Instant,
}

impl Election {
    pub fn new(settings: Settings, lease: &str, address: Option<&Authority>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "swarmfit".into());
        let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
        let namespace = api::segment(settings.api.client.default_namespace());
        Self {
            role: RwLock::new(Role::Following(None)),
            identity: format!("{host}_{unique:016x}"),
            address: address.map(ToString::to_string),
            name: lease.into(),
            leases: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            settings,
        }
    }

    pub fn role(&self) -> Role {
        self.role.read().clone()
    }

    /// Takes part until the server stops, and then hands the Lease on.
    pub fn start(self: Arc<Self>, context: &Context) {
        let readiness = context.condition("kubernetes");
        readiness.set_unready("it has not read the Lease");
        let rounds = tokio::spawn(Arc::clone(&self).run(readiness));
        context.on_shutdown(async move {
            rounds.abort();
            let _ = rounds.await;
            if let Err(error) = self.resign().await {
                tracing::warn!(%error, "the Lease could not be handed on");
            }
        });
    }

    async fn run(self: Arc<Self>, readiness: Condition) {
        let (mut observed, mut last_error) = (None, None);
        loop {
            let error = self.round(&mut observed).await.err().map(|fault| fault.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!(error, "the Lease cannot be read or written");
            }
            let obstacle = match self.role() {
                Role::Leading(leader) => leader.obstacle(),
                Role::Following(_) => error.as_ref().map(|_| "it cannot read or write the Lease".into()),
            };
            obstacle.map_or_else(|| readiness.set_ready(), |obstacle| readiness.set_unready(obstacle));
            last_error = error;
            let next_round = Instant::now() + RETRY_PERIOD;
            let takeover = observed.as_ref().map(|seen| seen.ends).filter(|ends| *ends > Instant::now());
            tokio::time::sleep_until(takeover.unwrap_or(next_round).min(next_round).into()).await;
        }
    }

    async fn round(&self, observed: &mut Option<ObservedLease>) -> Result<(), Fault> {
        let lease: Value = self.settings.api.get(&self.path()).await?.unwrap_or_default();
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        if holder != self.identity {
            let address = lease["metadata"]["annotations"][ADDRESS].as_str().filter(|_| !holder.is_empty());
            self.follow(address.map(str::to_owned));
            if !is_vacant(&lease, observed, Instant::now()) {
                return Ok(());
            }
        }
        let began = Instant::now();
        match self.write(lease, true).await {
            Err(fault) if fault.status == Some(409) => return Ok(()),
            outcome => outcome?,
        }
        *observed = None;
        match self.role() {
            Role::Leading(leader) => leader.fence.renew(began),
            Role::Following(_) => {
                tracing::info!(identity = self.identity, "leading");
                *self.role.write() = Role::Leading(Leader::start(self.settings.clone(), Fence::new(began)));
            }
        }
        Ok(())
    }

    /// Tells when the last write of this replica's term will have ended, if it led.
    fn follow(&self, address: Option<String>) -> Option<Instant> {
        let Role::Leading(leader) = std::mem::replace(&mut *self.role.write(), Role::Following(address)) else {
            return None;
        };
        tracing::info!("no longer leading");
        leader.stop();
        Some(leader.fence.close(Instant::now()))
    }

    async fn resign(&self) -> Result<(), Fault> {
        let Some(writes_end) = self.follow(None) else { return Ok(()) };
        tokio::time::sleep_until(writes_end.into()).await;
        match self.settings.api.get::<Value>(&self.path()).await? {
            Some(lease) if lease["spec"]["holderIdentity"] == self.identity.as_str() => self.write(lease, false).await,
            _ => Ok(()),
        }
    }

    /// The version that was read goes back with the write, so of two replicas only one succeeds.
    async fn write(&self, mut lease: Value, holds: bool) -> Result<(), Fault> {
        let (method, path) =
            if lease.is_null() { (Method::POST, self.leases.clone()) } else { (Method::PUT, self.path()) };
        lease["metadata"]["name"] = json!(self.name);
        lease["metadata"]["annotations"][ADDRESS] = json!(self.address.as_deref().unwrap_or_default());
        let spec = &mut lease["spec"];
        if spec["holderIdentity"] != self.identity.as_str() {
            spec["acquireTime"] = json!(api::micro_time());
            spec["leaseTransitions"] = json!(spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1));
        }
        spec["holderIdentity"] = json!(holds.then_some(&self.identity));
        spec["leaseDurationSeconds"] = json!(LEASE_TIME.as_secs());
        spec["renewTime"] = json!(api::micro_time());
        self.settings.api.write(method, &path, &lease).await.map(drop)
    }

    fn path(&self) -> String {
        format!("{}/{}", self.leases, api::segment(&self.name))
    }
}

/// A Lease that was deleted under its holder is not vacant until that holder's time is up.
fn is_vacant(lease: &Value, observed: &mut Option<ObservedLease>, now: Instant) -> bool {
    let (version, spec) = (&lease["metadata"]["resourceVersion"], &lease["spec"]);
    let is_held = spec["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty());
    let was_handed_on = !is_held && !spec["renewTime"].is_null();
    if was_handed_on || (!is_held && observed.is_none()) {
        return true;
    }
    if observed.as_ref().is_none_or(|seen| seen.version != *version) {
        let stated = spec["leaseDurationSeconds"].as_u64().map_or(LEASE_TIME, Duration::from_secs);
        *observed = Some(ObservedLease { version: version.clone(), ends: now + stated.max(LEASE_TIME) });
    }
    observed.as_ref().is_some_and(|seen| seen.ends <= now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::api::CALL_TIME;

    fn lease(version: &str, holder: &str) -> Value {
        json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": holder, "renewTime": "then"}})
    }

    #[test]
    fn the_last_write_ends_before_a_successor_can_start() {
        let (written, mut observed) = (Instant::now(), None);
        let fence = Fence::new(written);
        let at = |tenths: u32| written + Duration::from_millis(100) * tenths;
        let last_write = (0..200).map(at).filter(|&now| fence.permit(now).is_ok()).last().unwrap();
        let takeover = (0..200).map(at).find(|&now| is_vacant(&lease("1", "a"), &mut observed, now)).unwrap();
        assert!(last_write + CALL_TIME < takeover);
        assert_eq!(fence.close(last_write), last_write + CALL_TIME);
        assert!(fence.permit(last_write).is_err());
    }

    #[test]
    fn a_lease_is_vacant_when_handed_on_but_not_when_renewed_or_deleted() {
        let (now, mut observed) = (Instant::now(), None);
        assert!(is_vacant(&Value::Null, &mut observed, now));
        assert!(!is_vacant(&lease("1", "a"), &mut observed, now));
        assert!(!is_vacant(&lease("2", "a"), &mut observed, now + LEASE_TIME));
        assert!(!is_vacant(&Value::Null, &mut observed, now + LEASE_TIME * 2));
        assert!(is_vacant(&lease("3", ""), &mut observed, now + LEASE_TIME * 2));
    }
}
