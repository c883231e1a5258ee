//! Tells whether a group of changes was stored.

use std::sync::Arc;

use tokio::sync::SetOnce;

use crate::http::Problem;

#[derive(Clone, Default)]
pub struct Receipt(Arc<SetOnce<Result<(), Problem>>>);

impl Receipt {
    /// Only the first outcome counts.
    pub fn settle(&self, outcome: Result<(), Problem>) {
        let _ = self.0.set(outcome);
    }

    pub async fn wait(self) -> Result<(), Problem> {
        self.0.wait().await.clone()
    }
}
