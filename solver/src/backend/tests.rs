use std::time::Duration;

use super::probe::{self, PROBE};
use super::testing::gpus;
use super::*;
use crate::Error;

#[test]
fn barriers_and_atomics_work_from_many_threads_at_once() {
    for gpu in &gpus() {
        std::thread::scope(|scope| {
            for count in [0, 1, 63, 64, 65, 10_000] {
                scope.spawn(move || (0..10).for_each(|_| probe::check(gpu, count).unwrap()));
            }
        });
    }
}

#[test]
fn parity_of_a_warps_operations() {
    for gpu in gpus() {
        probe::check_warp(&gpu, 100).unwrap_or_else(|error| panic!("{gpu:?}: {error}"));
    }
}

#[test]
fn work_keeps_its_order_and_a_reused_buffer_is_zero() {
    for gpu in gpus() {
        let (first, second) = (gpu.upload(&[1, 2, 3]).unwrap(), gpu.buffer(4).unwrap());
        gpu.copy(&first, &second).unwrap();
        let copied = gpu.fence().unwrap();
        gpu.write(&first, 1, &[9]).unwrap();
        copied.wait().unwrap();
        assert_eq!(gpu.read(&first).unwrap(), [1, 9, 3], "{gpu:?}");
        assert_eq!(gpu.read(&second).unwrap(), [1, 2, 3, 0], "{gpu:?}");
        let mut middle = [0; 2];
        gpu.read_into(&second, 1, &mut middle).unwrap();
        assert_eq!(middle, [2, 3], "{gpu:?}");
        drop((first, second));
        assert_eq!(gpu.read(&gpu.buffer(4).unwrap()).unwrap(), [0; 4], "{gpu:?}");
    }
}

#[test]
fn bulk_transfers_keep_the_order_of_the_queue() {
    let words = Vec::from_iter(0..100_000);
    for gpu in gpus() {
        let sent = gpu.send(&[&words[..5], &[], &words[5..70_001], &words[70_001..]]).unwrap();
        let (before, abandoned) = (gpu.fetch(&sent).unwrap(), gpu.fetch(&sent).unwrap());
        gpu.write(&sent, 1, &[9]).unwrap();
        let after = gpu.fetch(&sent).unwrap();
        drop((sent, abandoned));
        let reused = gpu.send(&[&vec![7; words.len()]]).unwrap();
        let (mut all, mut first) = (vec![0; words.len()], [0; 3]);
        after.finish(&mut first).unwrap();
        before.finish(&mut all).unwrap();
        assert!(first == [0, 9, 2] && all == words, "{gpu:?}");
        assert!(gpu.read(&reused).unwrap() == vec![7; words.len()], "{gpu:?}");
        gpu.fetch(&gpu.send(&[]).unwrap()).unwrap().finish(&mut []).unwrap();
    }
}

#[test]
fn a_chunk_is_finished_after_the_next_has_started() {
    let events = std::cell::RefCell::new(String::new());
    let note = |event| events.borrow_mut().push(event);
    let started = "abc".chars().inspect(|&chunk| note(chunk)).map(Ok);
    let finish = |chunk: char| {
        note(chunk.to_ascii_uppercase());
        Ok(())
    };
    one_ahead(started, finish).unwrap();
    assert_eq!(events.into_inner(), "abAcBC");
}

#[test]
fn misuse_is_an_error_and_the_device_survives() {
    for gpu in gpus() {
        let (small, total) = (gpu.buffer(2).unwrap(), gpu.buffer(2).unwrap());
        let failures = [
            gpu.buffer(gpu.limits().buffer_words + 1).map(drop),
            gpu.write(&small, 1, &[0, 0]),
            gpu.fetch(&small).unwrap().finish(&mut [0; 3]),
            gpu.launch(&PROBE, u32::MAX, &[0], &[&small, &total]),
            gpu.launch(&Kernel { entry: "absent", ..PROBE }, 1, &[0], &[&small, &total]),
        ];
        for failure in failures {
            assert!(matches!(failure, Err(Error::Backend { .. })), "{gpu:?}: {failure:?}");
        }
        probe::check(&gpu, 100).unwrap();
    }
}

#[test]
fn the_emulator_reports_faults_in_a_kernel() {
    for gpu in gpus().iter().filter(|gpu| gpu.backend() == Backend::Cuda && gpu.identity().software) {
        let values = gpu.upload(&[1]).unwrap();
        let fault = |kernel: &Kernel, args: &[u32], total_words| {
            gpu.launch(kernel, 1, args, &[&values, &gpu.buffer(total_words).unwrap()]).unwrap_err().to_string()
        };
        assert!(fault(&PROBE, &[1], 1).contains("wrote past the end of buffer 1"));
        assert!(fault(&PROBE, &[1, 1], 2).contains("do not match"));
        assert!(fault(&Kernel { threads: 33, ..PROBE }, &[1], 2).contains("never come"));
    }
}

#[test]
fn auto_keeps_small_work_on_the_cpu_and_shuns_software() {
    assert_eq!(select(Backend::Auto, Work::untimed(Duration::from_micros(100))).unwrap().backend(), Backend::Cpu);
    let best = devices().into_iter().find(|report| report.device.is_ok() && !report.software).unwrap();
    assert_eq!(select(Backend::Auto, Work::untimed(Duration::from_secs(60))).unwrap().backend(), best.backend);
}

#[test]
fn a_named_back_end_works_or_says_why_not() {
    for report in devices() {
        match (select(report.backend, Work::NONE), report.device) {
            (Ok(processor), Ok(_)) => assert_eq!(processor.backend(), report.backend),
            (Err(error), Err(cause)) => assert!(error.to_string().contains(&cause)),
            other => panic!("{other:?}"),
        }
    }
}
