//! What the routes share.

use std::sync::Arc;

use axum::extract::FromRef;

use crate::clusters::registry::Registry;
use crate::http::{Context, Gate};

pub(super) struct App {
    pub registry: Arc<Registry>,
    pub context: Context,
}

#[derive(Clone)]
pub(super) struct Shared(pub Arc<App>);

impl FromRef<Shared> for Arc<Gate> {
    fn from_ref(shared: &Shared) -> Self {
        shared.0.context.gate.clone()
    }
}
