//! Every shader is valid, portable WGSL. This needs no adapter.

use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{AddressSpace, front::wgsl};
use swarmfit_shaders::ALL;

// What WebGPU promises of every device.
const WORKGROUP_BYTES: u32 = 16 * 1024;
const STORAGE_BUFFERS: u32 = 8;
const THREADS: u32 = 256;

#[test]
fn shaders_are_valid_and_portable() {
    let forms = ALL.iter().flat_map(|shader| {
        [(shader, shader.source, Capabilities::empty()), (shader, shader.subgroup_source, Capabilities::SUBGROUP)]
    });
    for (shader, source, extra) in forms {
        let module = wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        let info = Validator::new(ValidationFlags::all(), Capabilities::default() | extra)
            .validate(&module)
            .unwrap_or_else(|error| panic!("{}: {error:?}", shader.name));

        for (index, entry) in module.entry_points.iter().enumerate() {
            let used = module.global_variables.iter().filter(|&(id, _)| !info.get_entry_point(index)[id].is_empty());
            let workgroup_bytes: u32 = used
                .filter(|(_, variable)| variable.space == AddressSpace::WorkGroup)
                .map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx()))
                .sum();
            assert!(workgroup_bytes <= WORKGROUP_BYTES, "{} takes {workgroup_bytes} bytes", entry.name);
            assert!(entry.workgroup_size.iter().product::<u32>() <= THREADS, "{} has too many threads", entry.name);
        }
        for (_, variable) in module.global_variables.iter() {
            if let Some(place) = &variable.binding {
                assert!(place.group == 0 && place.binding <= STORAGE_BUFFERS, "{}: {place:?}", shader.name);
                assert_eq!(place.binding == 0, variable.space == AddressSpace::Uniform, "{}: {place:?}", shader.name);
            }
        }
    }
}
