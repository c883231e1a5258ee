//! `swarmfit completions`.

use clap_complete::{Generator, Shell};

use super::printing;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will load the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args, cli: clap::Command) -> Result {
    let mut cli = cli.bin_name(env!("CARGO_BIN_NAME"));
    cli.build();
    // Into memory first, since some generators panic on a closed pipe.
    let mut script = Vec::new();
    args.shell.generate(&cli, &mut script);
    printing::verbatim(&script)
}
