//! Work on a ledger that must not hold up the threads that move bytes.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use swarmfit_solver::Options;
use swarmfit_solver::predict::Predictor;
use tokio::sync::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use crate::http;

/// How often a ledger is told the time.
pub const TICK: Duration = Duration::from_millis(500);
const TRAINING_PAUSE: Duration = Duration::from_secs(5);
const TUNING_PAUSE: Duration = Duration::from_secs(30);

/// Runs work that may plan, and so take a while.
pub async fn work_on<S: Send + 'static, T: Send + 'static>(
    shared: &Arc<Mutex<S>>,
    work: impl FnOnce(&mut S) -> T + Send + 'static,
) -> Result<T, String> {
    let mut state = Arc::clone(shared).lock_owned().await;
    tokio::task::spawn_blocking(move || work(&mut state)).await.map_err(|_| "planning failed".into())
}

/// Fits the predictor's trees whenever that falls due, until the future is dropped. No call waits for it.
pub async fn keep_training<S>(shared: &Mutex<S>, ledger: fn(&mut S) -> &mut Ledger) {
    loop {
        sleep(TRAINING_PAUSE).await;
        let Some(jobs) = ledger(&mut *shared.lock().await).history.training() else { continue };
        match tokio::task::spawn_blocking(move || http::on_own_threads(|| Predictor::train(&jobs, &[]))).await {
            Ok(Ok(predictor)) => ledger(&mut *shared.lock().await).history.conclude_training(predictor),
            _ => tracing::warn!("training failed; the predictor stays as it was"),
        }
    }
}

/// The same for the parameters that place pods.
pub async fn keep_tuning<S>(shared: &Mutex<S>, ledger: fn(&mut S) -> &mut Ledger) {
    let dropped = CancellationToken::new();
    let _guard = dropped.clone().drop_guard();
    loop {
        sleep(TUNING_PAUSE).await;
        let Some((retuning, nodes)) = ledger(&mut *shared.lock().await).retuning() else { continue };
        let dropped = dropped.clone();
        let observer = move |_| if dropped.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        let search = move || http::on_own_threads(|| retuning.run(nodes, &Options::default(), &observer));
        match tokio::task::spawn_blocking(search).await {
            Ok(Ok(found)) => ledger(&mut *shared.lock().await).conclude_retuning(found),
            Ok(Err(error)) => tracing::warn!(%error, "retuning failed; the parameters stay"),
            Err(error) => tracing::error!(%error, "retuning failed; the parameters stay"),
        }
    }
}
