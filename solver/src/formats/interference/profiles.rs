//! The file of profiles.

use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use crate::base::text::decimal;
use crate::formats::json::Json;
use crate::formats::members::{Members, scalar, whole_number};
use crate::formats::quantity::{self, Notation, Rounding, Unit};
use crate::formats::record::parse_flag;
use crate::formats::source::Source;
use crate::model::limits::{MAX_PROFILES, MAX_SLOWDOWN_MILLI};
use crate::model::{Channel, Load, Profile, Profiles, quoted, validate_profile_name};
use crate::{InputError, Result};

const VERSION: u64 = 1;

/// Reads profiles that [`write_profiles`] or a person wrote.
pub fn read_profiles(path: impl AsRef<Path>) -> Result<Profiles> {
    profiles(Json::parse(&Source::read(path.as_ref())?)?)
}

pub(in crate::formats) fn profiles(document: Json<'_>) -> Result<Profiles> {
    // The version comes first, since a later one may have fields that this one does not know.
    let version = document.member("version")?.ok_or_else(|| document.missing("version"))?;
    if version.scalar(whole_number::<u64>)? != VERSION {
        let remedy = format!("this release reads version {VERSION}: use a later one, or make the profiles again");
        return Err(version.error(InputError::new("unsupported_version", "the version is unknown", remedy)));
    }
    let [_, sharing, anonymous, list] = document.members(["version", "sharing", "anonymous_channels", "profiles"])?;
    let mut profiles = Profiles::new(sharing.ok_or_else(|| document.missing("sharing"))?.scalar(FromStr::from_str)?);
    profiles.anonymous_channels = scalar(anonymous, parse_flag)?.unwrap_or_default();
    for (key, object) in list.ok_or_else(|| document.missing("profiles"))?.entries("profiles", MAX_PROFILES)? {
        let name = key.text()?;
        validate_profile_name(&name).map_err(|error| key.error(error))?;
        if profiles.by_name.insert(name.to_string(), profile(object)?).is_some() {
            let cause = format!("two profiles are named {}", quoted(&name));
            return Err(key.error(InputError::new("duplicate_name", cause, "rename or remove one")));
        }
    }
    Ok(profiles)
}

fn profile(object: Json<'_>) -> Result<Profile> {
    let names: Vec<&str> = Channel::ALL.iter().map(|channel| channel.name()).chain(["margin"]).collect();
    let members = Members::of(Some(object), &names)?;
    let mut profile = Profile::new([]);
    profile.margin_milli = members.scalar("margin", milli)?.unwrap_or(profile.margin_milli);
    for &channel in Channel::ALL {
        let Some(load) = members.get(channel.name()) else { continue };
        let [pressure, sensitivity] = load.members(["pressure", "sensitivity"])?;
        let pressure_milli = pressure.ok_or_else(|| load.missing("pressure"))?.scalar(milli)?;
        let sensitivity_milli = sensitivity.ok_or_else(|| load.missing("sensitivity"))?.scalar(milli)?;
        profile.loads.insert(channel, Load::new(pressure_milli, sensitivity_milli));
    }
    Ok(profile)
}

fn milli(text: &str) -> Result<u32, InputError> {
    let milli = quantity::parse(text, Unit::Thousandths, Rounding::Up, Notation::Strict)?;
    u32::try_from(milli).ok().filter(|&milli| milli <= MAX_SLOWDOWN_MILLI).ok_or_else(|| {
        let remedy = format!("give a number from 0 to {}", MAX_SLOWDOWN_MILLI / 1000);
        InputError::new("out_of_range", format!("{} is out of range", quoted(text)), remedy)
    })
}

/// Writes profiles as JSON, with a line for each channel.
pub fn write_profiles(mut writer: impl Write, profiles: &Profiles) -> io::Result<()> {
    writeln!(writer, "{{\n  \"version\": {VERSION},\n  \"sharing\": \"{}\",", profiles.sharing)?;
    if profiles.anonymous_channels {
        writeln!(writer, "  \"anonymous_channels\": true,")?;
    }
    write!(writer, "  \"profiles\": {{")?;
    for (at, (name, profile)) in profiles.by_name.iter().enumerate() {
        writeln!(writer, "{}\n    {}: {{", if at > 0 { "," } else { "" }, serde_json::to_string(name)?)?;
        for (channel, load) in &profile.loads {
            let (name, [pressure, sensitivity]) =
                (channel.name(), [load.pressure_milli, load.sensitivity_milli].map(decimal));
            writeln!(writer, "      \"{name}\": {{\"pressure\": {pressure}, \"sensitivity\": {sensitivity}}},")?;
        }
        write!(writer, "      \"margin\": {}\n    }}", decimal(profile.margin_milli))?;
    }
    writeln!(writer, "\n  }}\n}}")
}
