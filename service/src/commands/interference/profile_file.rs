//! A file of profiles that commands add to.

use std::path::{Path, PathBuf};

use swarmfit_solver::InputError;
use swarmfit_solver::formats::{self, OutputFile};
use swarmfit_solver::model::{Profiles, Sharing};

use crate::commands::printing;
use crate::failure::{Result, written};
use crate::terminal;

pub struct ProfileFile {
    path: PathBuf,
    file: OutputFile,
}

impl ProfileFile {
    /// Checks that the file can be written, and holds profiles if it holds anything.
    pub fn open(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let profile_file = Self { path: path.to_owned(), file: OutputFile::new(path, inputs)? };
        profile_file.existing()?;
        Ok(profile_file)
    }

    fn existing(&self) -> Result<Option<Profiles>> {
        let has_content = self.path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        Ok((has_content && !self.file.is_standard_output()).then(|| formats::read_profiles(&self.path)).transpose()?)
    }

    /// Refuses a file whose channels are not those that are measured on a GPU shared in this way.
    pub fn check(&self, sharing: Sharing) -> Result {
        if sharing == Sharing::Mps && self.existing()?.is_some_and(|known| known.anonymous_channels) {
            let cause = "its profiles were fitted to pairs alone, so their channels do not match measured ones";
            let mut error = InputError::new("conflicting_fields", cause, "write to another file");
            error.file = Some(self.path.display().to_string());
            return Err(error.into());
        }
        Ok(())
    }

    /// Replaces the channels that these profiles have, and keeps all else. It reads the file again, since measuring is slow.
    pub fn add(&self, new: Profiles) -> Result {
        self.check(new.sharing)?;
        let mut all = self.existing()?.unwrap_or_else(|| Profiles::new(new.sharing));
        if all.sharing != new.sharing {
            terminal::warn(&[format!("the file still takes a node with no label to use {}", all.sharing)]);
        }
        let count = new.by_name.len();
        for (name, mut profile) in new.by_name {
            if let Some(mut old) = all.by_name.remove(&name) {
                old.loads.retain(|channel, _| !new.sharing.channels().contains(channel));
                if !old.loads.is_empty() {
                    profile.margin_milli = profile.margin_milli.max(old.margin_milli);
                }
                profile.loads.append(&mut old.loads);
            }
            all.by_name.insert(name, profile);
        }
        all.validate()?;
        written(&self.path, self.file.write(|writer| formats::write_profiles(writer, &all)))?;
        printing::summary([&self.file], &[format!("wrote {count} profile(s); the file has {}", all.by_name.len())]);
        Ok(())
    }
}
