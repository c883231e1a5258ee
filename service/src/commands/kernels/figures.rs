//! A block policy's figures, for a table, a page or a program.

use swarmfit_solver::staircase::{BlockPolicy, Figures, Launch, Schedule};

/// One policy's schedule.
pub type Run = (BlockPolicy, Schedule);

pub const FIGURE_TITLES: [&str; 4] = ["policy", "STP", "ANTT", "fairness"];

pub fn label(policy: BlockPolicy) -> String {
    format!("{policy}{}", if policy == BlockPolicy::Sjf { " (oracle)" } else { "" })
}

pub fn figure_cells(policy: BlockPolicy, figures: Figures) -> Vec<String> {
    let cells = [figures.stp, figures.antt, figures.fairness].map(|figure| format!("{figure:.2}"));
    [label(policy)].into_iter().chain(cells).collect()
}

pub fn figures_as_json(policy: BlockPolicy, figures: Figures) -> serde_json::Value {
    serde_json::json!({"policy": policy.name(), "stp": figures.stp, "antt": figures.antt, "fairness": figures.fairness})
}

/// The figures, and then each launch's slowdown.
pub fn cells((policy, schedule): &Run) -> Vec<String> {
    let slowdowns = schedule.slowdowns.iter().map(|slowdown| format!("{slowdown:.2}x"));
    figure_cells(*policy, schedule.figures).into_iter().chain(slowdowns).collect()
}

pub fn launch_name(launch: &Launch) -> String {
    let length = if launch.length > 1 { format!(":{}", launch.length) } else { String::new() };
    format!("{}{length}", launch.kernel.name())
}
