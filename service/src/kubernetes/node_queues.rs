//! A queue for each node, so that in a burst only its first pod asks the API server for the node's lock.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct NodeQueues(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

impl NodeQueues {
    pub async fn take(&self, node: &str) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = self.0.lock();
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(node).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(node.into(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }
}
