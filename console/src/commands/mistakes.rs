//! Mistakes on the command line. The parser quotes what was typed, which may be a secret.

use std::error::Error as _;

use clap::error::{ContextKind, ErrorKind};

use crate::exit::Exit;

/// The parser's complaint without the value, if that may be a secret.
pub fn without_secret(error: &clap::Error) -> Option<anyhow::Error> {
    let mut complaint = error.to_string().replace(&format!("'{}'", possible_secret(error)?), "'...'");
    // Names, ids and periods quote it once more: `"text" is not ...`.
    let cause = error.source().map(ToString::to_string).unwrap_or_default();
    if let Some((_, wanted)) = cause.rsplit_once("\" is not ") {
        complaint = complaint.replace(&cause, &format!("this is not {wanted}"));
    }
    Some(Exit::Usage.because(complaint.trim_start_matches("error: ").trim_end()))
}

fn possible_secret(error: &clap::Error) -> Option<String> {
    let part = |kind| error.get(kind).map(ToString::to_string);
    match error.kind() {
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => {
            let argument = part(ContextKind::InvalidArg)?;
            let takes_secrets = argument.contains("URL") || argument.contains("--header");
            part(ContextKind::InvalidValue).filter(|typed| takes_secrets || typed.contains(['@', '/']))
        }
        // Anything but a flag or a plain word, such as the token in `login URL TOKEN`.
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand => part(ContextKind::InvalidSubcommand)
            .or(part(ContextKind::InvalidArg))
            .filter(|typed| !typed.starts_with('-') && typed.contains(|c: char| !c.is_ascii_lowercase())),
        _ => None,
    }
}
