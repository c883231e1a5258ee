//! Alibaba's openb lists, as they are published.

use crate::support::{Folder, public_data};

const POD_LISTS: [&str; 6] = ["default", "cpu250", "gpushare60", "gpushare100", "gpuspec33", "multigpu50"];

#[test]
fn every_openb_list_is_read_with_no_warning_and_placed_within_the_rules() {
    let Some(data) = public_data("the openb lists") else { return };
    let folder = Folder::new();
    let copy = |list: String, name: &str| {
        let path = data.join("openb").join(list);
        folder.write(name, std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())));
    };
    for (pods, nodes) in POD_LISTS.into_iter().zip(["gpu_node", "all_node"].into_iter().cycle()) {
        copy(format!("openb_node_list_{nodes}.csv"), "nodes.csv");
        copy(format!("openb_pod_list_{pods}.csv"), "jobs.csv");
        assert_eq!(folder.succeed("solve --nodes nodes.csv --jobs jobs.csv --out out.csv --steps 0").stderr, "");
        folder.succeed("check --nodes nodes.csv --jobs jobs.csv --placements out.csv");
    }
}
