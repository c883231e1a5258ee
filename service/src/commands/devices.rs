//! `swarmfit devices`.

use swarmfit_solver::backend;

use crate::failure::Result;
use crate::terminal;

pub fn run() -> Result {
    for report in backend::devices() {
        let (state, detail) = match report.device {
            Ok(name) if report.software => ("available", format!("{name}: a software adapter, which auto never picks")),
            Ok(name) => ("available", name),
            Err(why) => ("unavailable", why),
        };
        terminal::say(&format!("{:<6}{state:<13}{detail}", report.backend));
        for peer in report.peers {
            let (state, detail) = peer.map_or_else(|why| ("left out", why), |name| ("also", name));
            terminal::say(&format!("{:<6}{state:<13}{detail}", report.backend));
        }
    }
    Ok(())
}
