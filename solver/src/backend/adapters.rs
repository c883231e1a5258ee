//! Which of wgpu's adapters take work.

use pollster::block_on;
use wgpu::{Adapter, AdapterInfo, DeviceType};

use super::driver::Fallible;

/// The strongest adapter, and then its equals. `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` narrow the choice.
pub(super) fn find() -> Fallible<Vec<Adapter>> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Err("wgpu has no graphics interface for this platform".into());
    }
    let settings = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let mut adapters = block_on(wgpu::Instance::new(settings.with_env()).enumerate_adapters(wgpu::Backends::all()));
    if adapters.is_empty() {
        return Err("no Vulkan, Metal or Direct3D 12 adapter was found".into());
    }
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    adapters.retain(|adapter| adapter.get_info().name.to_lowercase().contains(&wanted));
    if adapters.is_empty() {
        return Err(format!("no adapter's name contains {wanted:?}, as WGPU_ADAPTER_NAME demands").into());
    }
    let infos: Vec<AdapterInfo> = adapters.iter().map(Adapter::get_info).collect();
    Ok(strongest(&infos).into_iter().map(|index| adapters[index].clone()).collect())
}

pub(super) fn is_software(adapter: &Adapter) -> bool {
    adapter.get_info().device_type == DeviceType::Cpu
}

/// The positions of the distinct cards of the strongest kind, on the interface of the first of them.
fn strongest(infos: &[AdapterInfo]) -> Vec<usize> {
    let weakness = |index: &usize| match infos[*index].device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
    let mut chosen = Vec::from_iter((0..infos.len()).min_by_key(weakness));
    for (index, info) in infos.iter().enumerate() {
        let first = &infos[chosen[0]];
        let is_peer = (info.backend, info.device_type) == (first.backend, first.device_type)
            && info.device_type != DeviceType::Cpu;
        if is_peer && !chosen.iter().any(|&other| other == index || is_same_card(&infos[other], info)) {
            chosen.push(index);
        }
    }
    chosen
}

/// Two drivers of one interface can offer one card. With no bus address, equal models under unequal drivers count as one.
fn is_same_card(a: &AdapterInfo, b: &AdapterInfo) -> bool {
    if a.device_pci_bus_id.is_empty() || b.device_pci_bus_id.is_empty() {
        (a.vendor, a.device) == (b.vendor, b.device) && a.driver != b.driver
    } else {
        a.device_pci_bus_id == b.device_pci_bus_id
    }
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Vulkan};
    use wgpu::DeviceType::{Cpu, DiscreteGpu, IntegratedGpu};

    use super::*;

    fn adapter(kind: DeviceType, interface: wgpu::Backend, driver: &str, bus: &str) -> AdapterInfo {
        AdapterInfo { driver: driver.into(), device_pci_bus_id: bus.into(), ..AdapterInfo::new(kind, interface) }
    }

    #[test]
    fn each_card_of_the_strongest_kind_counts_once() {
        let machine = [
            adapter(IntegratedGpu, Vulkan, "anv", "00:02"),
            adapter(DiscreteGpu, Vulkan, "radv", "01:00"),
            adapter(DiscreteGpu, Vulkan, "amdvlk", "01:00"),
            adapter(DiscreteGpu, Vulkan, "radv", "02:00"),
            adapter(DiscreteGpu, Dx12, "amd", ""),
            adapter(Cpu, Vulkan, "llvmpipe", ""),
        ];
        assert_eq!(strongest(&machine), [1, 3]);
        let without_addresses = ["radv", "radv", "amdvlk"].map(|driver| adapter(DiscreteGpu, Vulkan, driver, ""));
        assert_eq!(strongest(&without_addresses), [0, 1]);
        assert_eq!(strongest(&[machine[5].clone(), machine[5].clone()]), [0]);
    }
}
