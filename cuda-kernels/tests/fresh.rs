//! The committed PTX was built from today's sources. This needs no compiler: `build-ptx` stamps each file.

use std::fs;
use std::path::{Path, PathBuf};

use swarmfit_cuda_kernels::ALL;

fn kernels() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels")
}

/// A file followed by the headers that it includes, in the order that `build-ptx` hashes them.
fn with_headers(file: &str) -> String {
    let text = fs::read_to_string(kernels().join(file)).unwrap();
    let headers = text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    headers.fold(text.clone(), |all, header| all + &with_headers(header))
}

#[test]
fn ptx_is_stamped_with_its_sources() {
    for module in ALL {
        let digest = sha1_smol::Sha1::from(with_headers(&format!("{}.cu", module.name))).digest();
        for ptx in [module.ptx_70, module.ptx_80] {
            let stamp = format!("// Built by build-ptx from sources with SHA-1 {digest}");
            assert_eq!(ptx.lines().next(), Some(&*stamp), "{} is stale: run cuda-kernels/build-ptx", module.name);
        }
    }
}

#[test]
fn every_source_is_embedded() {
    for entry in fs::read_dir(kernels()).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if let Some(name) = file.strip_suffix(".cu") {
            assert!(ALL.iter().any(|module| module.name == name), "{file} is missing from src/lib.rs");
        }
    }
}
