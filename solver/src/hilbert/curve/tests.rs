use super::*;
use crate::backend::testing::gpus;

fn every_curve() -> impl Iterator<Item = Curve> {
    (2..=8).flat_map(|dimensions| (1..=32).filter_map(move |bits| Curve::new(dimensions, bits).ok()))
}

fn last_key(curve: Curve) -> u64 {
    u64::MAX >> (64 - curve.bits * curve.dimensions as u32)
}

/// Both far corners, then random points.
fn points(curve: Curve, count: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(1);
    let most = u32::MAX >> (32 - curve.bits);
    let corners = [0, most].into_iter().flat_map(|value| vec![value; curve.dimensions]);
    corners.chain(std::iter::repeat_with(|| rng.u32(..=most))).take(count * curve.dimensions).collect()
}

fn assert_path(curve: Curve, keys: &[u64]) {
    let flat = curve.decode(keys, Backend::Cpu).unwrap();
    assert_eq!(curve.encode(&flat, Backend::Cpu).unwrap(), keys, "{curve:?}");
    let cells: Vec<&[u32]> = flat.chunks(curve.dimensions).collect();
    for pair in cells.windows(2) {
        let distance: u64 = pair[0].iter().zip(pair[1]).map(|(a, b)| u64::from(a.abs_diff(*b))).sum();
        assert_eq!(distance, 1, "{curve:?}: {pair:?}");
    }
}

#[test]
fn a_small_curve_visits_every_cell_once_by_unit_steps() {
    for curve in every_curve().filter(|&curve| last_key(curve) < 1 << 16) {
        assert_path(curve, &Vec::from_iter(0..=last_key(curve)));
    }
}

#[test]
fn a_large_curve_takes_unit_steps_across_every_level() {
    let mut rng = fastrand::Rng::with_seed(1);
    for curve in every_curve() {
        for carry_bits in 0..curve.bits * curve.dimensions as u32 {
            let after = (rng.u64(..) | 1) << carry_bits & last_key(curve);
            assert_path(curve, &[after - 1, after]);
        }
        let points = points(curve, 100);
        let keys = curve.encode(&points, Backend::Cpu).unwrap();
        assert_eq!(curve.decode(&keys, Backend::Cpu).unwrap(), points, "{curve:?}");
    }
}

/// lindel's curves fill a whole integer type. Ours is the top levels of one of them.
macro_rules! assert_equal_to_lindel {
    ($($dimensions:literal x $coordinate:ty),*) => {$(
        for curve in every_curve().filter(|curve| curve.dimensions == $dimensions) {
            let spare_bits = <$coordinate>::BITS - curve.bits;
            let points = points(curve, 200);
            let expected = points.as_chunks::<$dimensions>().0.iter().map(|point| {
                let key = lindel::hilbert_encode(point.map(|coordinate| (coordinate as $coordinate) << spare_bits));
                (key >> (spare_bits * $dimensions)) as u64
            });
            assert_eq!(curve.encode(&points, Backend::Cpu).unwrap(), Vec::from_iter(expected), "{curve:?}");
        }
    )*};
}

#[test]
fn keys_equal_lindels() {
    assert_equal_to_lindel!(2 x u32, 3 x u32, 4 x u16, 5 x u16, 6 x u16, 7 x u16, 8 x u8);
}

#[test]
fn one_key_equals_the_batchs() {
    for curve in every_curve().filter(|curve| curve.dimensions <= 4) {
        let points = points(curve, 200);
        let padded = |point: &[u32]| std::array::from_fn(|axis| point.get(axis).copied().unwrap_or(0));
        let keys = points.chunks(curve.dimensions).map(|point| curve.key(padded(point)));
        assert_eq!(Vec::from_iter(keys), curve.encode(&points, Backend::Cpu).unwrap(), "{curve:?}");
    }
}

#[test]
fn every_gpu_equals_the_cpu() {
    let several_launches = [(Curve::new(3, 21).unwrap(), 45_001), (Curve::new(8, 8).unwrap(), 20_001)];
    let cases = every_curve().map(|curve| (curve, 300)).chain(several_launches).chain([(Curve::new(2, 5).unwrap(), 0)]);
    for (curve, count) in cases {
        let points = points(curve, count);
        let keys = curve.encode(&points, Backend::Cpu).unwrap();
        for gpu in gpus().into_iter().map(Processor::Gpu) {
            assert!(curve.encode_on(&points, &gpu).unwrap() == keys, "encoding {curve:?} with {gpu:?}");
            assert!(curve.decode_on(&keys, &gpu).unwrap() == points, "decoding {curve:?} with {gpu:?}");
        }
    }
}

#[test]
fn bad_input_is_named() {
    let refusal = |dimensions, bits| Curve::new(dimensions, bits).unwrap_err().to_string();
    assert_eq!(refusal(1, 8), "a curve cannot have 1 dimensions; give 2 to 8");
    assert!(refusal(9, 1).contains("9 dimensions"));
    assert!(refusal(3, 0).contains("give 1 to 21"));
    assert!(refusal(3, 22).contains("give 1 to 21"));
    assert!(refusal(2, u32::MAX).contains("give 1 to 32"));

    let curve = Curve::new(2, 4).unwrap();
    assert!(curve.encode(&[1, 2, 3], Backend::Cpu).unwrap_err().to_string().contains("3 coordinates"));
    assert!(curve.encode(&[1, 16], Backend::Cpu).unwrap_err().to_string().contains("position 1 is 16"));
    assert!(curve.decode(&[256], Backend::Cpu).unwrap_err().to_string().contains("at most 255"));
}
