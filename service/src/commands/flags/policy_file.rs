//! The policy file, and how flags override it.

use std::path::{Path, PathBuf};

use swarmfit_solver::formats::{Consumer, OptionSet};

use crate::failure::Result;
use crate::terminal;

#[derive(clap::Args)]
pub struct PolicyFileFlag {
    /// A whole policy with its teams and rules, as the JSON of a request's options; flags override it
    #[arg(long, value_name = "FILE")]
    policy_file: Option<PathBuf>,
}

impl PolicyFileFlag {
    pub fn path(&self) -> Option<&Path> {
        self.policy_file.as_deref()
    }

    /// The file's options and its warnings, or else the defaults.
    pub fn load(&self) -> Result<(OptionSet, Vec<String>)> {
        let loaded = self.path().map(OptionSet::read).transpose()?;
        Ok(loaded.map(|loaded| (loaded.value, loaded.warnings)).unwrap_or_default())
    }

    /// The same, and prints the warnings.
    pub fn read(&self) -> Result<Overrides> {
        let (set, warnings) = self.load()?;
        terminal::warn(&warnings);
        Ok(Overrides { set })
    }
}

/// A policy file's options, while flags are laid over them.
pub struct Overrides {
    pub set: OptionSet,
}

impl Overrides {
    /// If the flag of `option` was given, its value replaces the file's.
    pub fn apply<T>(&mut self, option: &'static str, value: Option<T>, field: fn(&mut OptionSet) -> &mut T) {
        if let Some(value) = self.note(option, value) {
            *field(&mut self.set) = value;
        }
    }

    /// Records that the flag of `option` was given, if it has a value, for warnings to name it.
    pub fn note<T>(&mut self, option: &'static str, value: Option<T>) -> Option<T> {
        let flag = || match option {
            "parameters" => "--params".into(),
            "speeds" => "--speed".into(),
            _ => format!("--{}", option.replace('_', "-")),
        };
        value.inspect(|_| _ = self.set.given.insert(option, flag()))
    }

    /// Checks the options, and warns of those that have no effect.
    pub fn finish(mut self, consumer: Consumer) -> Result<OptionSet> {
        self.set.validate(self.set.given.get("refine").is_some_and(|name| name.starts_with("--")))?;
        terminal::warn(&self.set.restrict_to(consumer));
        Ok(self.set)
    }
}

/// `#[arg(switch())]` makes an `Option<bool>` a switch that also takes `=false`, to turn off what the file turns on.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        let flag = self.value_name("BOOL").value_parser(clap::builder::BoolishValueParser::new());
        flag.hide_possible_values(true).num_args(0..=1).require_equals(true).default_missing_value("true")
    }
}
