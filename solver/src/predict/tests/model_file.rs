use super::*;
use crate::Error;
use crate::predict::forest::{Child, Test, Tree};

fn refusal(bytes: &[u8]) -> String {
    match Predictor::from_bytes(bytes) {
        Err(Error::Input(error)) => error.cause,
        other => panic!("not refused: {:?}", other.map(|predictor| predictor.jobs())),
    }
}

#[test]
fn a_saved_model_gives_the_same_answers() {
    let (loaded, jobs) = (Predictor::from_bytes(&TRAINED.to_bytes()).unwrap(), varied_submissions(100));
    assert!(loaded.predict_batch(&jobs).unwrap() == TRAINED.predict_batch(&jobs).unwrap());
    assert!(loaded.to_bytes() == TRAINED.to_bytes());
}

/// The fixture was trained on `past_jobs(700)` without their usage. If this fails, the format has changed.
#[test]
fn a_version_1_file_still_means_the_same() {
    let predictor = Predictor::from_bytes(include_bytes!("../fixtures/version_1.model")).unwrap();
    assert_eq!((predictor.jobs(), predictor.attributes()), (700, &attributes()[..]));
    for (user, dataset, wanted) in [
        ("user-3", "large", [2457.49, 3357.48, 4199.61, 3590.24]),
        ("new", "small", [708.75, 2400.27, 12660.60, 2509.67]),
    ] {
        let job = Submission { submit_s: Some(400_000.0), ..submission(user, dataset) };
        let Estimate { p10, p50, p90, mean, .. } = run_time(&predictor, &job);
        [p10, p50, p90, mean].into_iter().zip(wanted).for_each(|(got, wanted)| assert_near(got, wanted, 1e-3));
    }
}

#[test]
fn a_truncated_or_altered_file_is_refused() {
    let bytes = TRAINED.to_bytes();
    for at in (0..40).chain((40..bytes.len()).step_by(4_999)) {
        assert!(refusal(&bytes[..at]).contains("cut short"));
        let mut altered = bytes.clone();
        altered[at] ^= 0x10;
        refusal(&altered);
    }
    assert!(refusal(&[&bytes[..], b"\n"].concat()).contains("checksum"));
    assert!(refusal(b"name,cpu\n").contains("not a swarmfit model"));
    assert!(refusal(&[&bytes[..16], &[2], &bytes[17..]].concat()).contains("format version 2"));
}

#[test]
fn an_unsafe_tree_is_refused_even_with_a_right_checksum() {
    let with = |damage: fn(&mut Tree)| {
        let mut predictor = TRAINED.clone();
        damage(&mut predictor.model_mut().estimators[0].boosted.as_mut().unwrap().forest.outputs[1][1]);
        refusal(&predictor.to_bytes())
    };
    assert!(with(|tree| tree.nodes[2].left = Child::node(0)).contains("cycle"));
    assert!(with(|tree| tree.nodes[2].right = Child::node(2)).contains("cycle"));
    assert!(with(|tree| tree.nodes[0].left = Child(200)).contains("leads nowhere"));
    assert!(with(|tree| tree.nodes[0].feature = 127).contains("does not exist"));
    assert!(with(|tree| tree.nodes[0].test = Test::InSet(31)).contains("does not exist"));
    assert!(with(|tree| tree.leaves[0] = i32::MIN).contains("out of range"));
    assert!(with(|tree| tree.nodes.clear()).contains("empty"));
}

#[test]
fn whatever_body_is_accepted_can_be_used() {
    let (bytes, jobs) = (include_bytes!("../fixtures/version_1.model"), varied_submissions(8));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut bytes = bytes.to_vec();
        (0..3)
            .for_each(|_| bytes[random.usize(32..include_bytes!("../fixtures/version_1.model").len())] = random.u8(..));
        let checksum = crc32fast::hash(&bytes[32..]);
        bytes[28..32].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(predictor) = Predictor::from_bytes(&bytes) {
            assert_eq!(predictor.predict_batch(&jobs).unwrap().len(), jobs.len());
        }
    }
}
