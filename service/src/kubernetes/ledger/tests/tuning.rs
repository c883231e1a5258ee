use std::ops::ControlFlow;

use swarmfit_solver::Options;

use super::*;

#[test]
fn pods_that_ran_are_tuned_on_and_the_result_places_the_next() {
    let mut harness = Harness::new([hami_node("a", 8), hami_node("b", 8)]);
    for number in 0..256 {
        assert!(harness.ledger.retuning().is_none(), "{number} pods are too few");
        harness.add([on("a", part(&format!("p{number}"), 10 + number % 5 * 10))]);
        harness.wait(Duration::from_secs(60));
        harness.ledger.remove_pod(&format!("p{}", number.wrapping_sub(10)));
    }
    let (retuning, nodes) = harness.ledger.retuning().unwrap();
    let mut options = Options::default();
    (options.particles, options.steps) = (Some(4), Some(1));
    harness.ledger.conclude_retuning(retuning.run(nodes, &options, &|_| ControlFlow::Continue(())).unwrap());
    assert!(harness.ledger.parameters.as_ref().unwrap().to_json().contains("departures"));
    assert!(harness.ledger.retuning().is_none());
    harness.add([part("next", 30)]);
    harness.schedule("next");
}
