//! Flags that other flags cancel. Those that a policy file can hold are in the solver's `formats/unused_options.rs`.

use clap::ArgMatches;
use clap::parser::ValueSource;

/// A command, some of its flags, when they have no effect, and why.
type Row = (&'static str, &'static [&'static str], fn(&ArgMatches) -> bool, &'static str);

#[rustfmt::skip]
const ROWS: [Row; 4] = [
    ("advise", &["all"], |flags| is_given(flags, "json"), "--json always lists everything"),
    ("serve", &["scheduler_name", "lease", "gang_timeout", "peer_address", "peer_name"],
        |flags| !is_extender(flags), "only --kubernetes extender binds pods"),
    ("serve", &["peer_name"], |flags| is_extender(flags) && !is_given(flags, "tls_cert"),
        "without --tls-cert, replicas show no certificates"),
    ("serve", &["allowed_host", "allow_unauthenticated"], authenticates, "the server authenticates its callers"),
];

pub fn warnings(matches: &ArgMatches) -> Vec<String> {
    let Some((command, flags)) = matches.subcommand() else { return Vec::new() };
    let warning = |(_, ids, _, why): &Row| {
        let given = ids.iter().filter(|id| is_given(flags, id));
        let names = Vec::from_iter(given.map(|id| format!("--{}", id.replace('_', "-"))));
        (!names.is_empty()).then(|| format!("no effect from {}: {why}", names.join(" and ")))
    };
    ROWS.iter().filter(|(name, _, applies, _)| *name == command && applies(flags)).filter_map(warning).collect()
}

/// The server's variables and settings have become flags by now.
fn is_given(flags: &ArgMatches, id: &str) -> bool {
    flags.value_source(id) == Some(ValueSource::CommandLine)
}

fn is_extender(flags: &ArgMatches) -> bool {
    flags.get_raw("kubernetes").into_iter().flatten().any(|mode| mode == "extender")
}

fn authenticates(flags: &ArgMatches) -> bool {
    ["token_file", "read_token_file", "tls_client_ca"].iter().any(|id| is_given(flags, id))
}
