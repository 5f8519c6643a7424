//! `switchboard completions` and `man`, both made from the command line's own definition.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Cli;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchboard completions bash > ~/.local/share/bash-completion/completions/switchboard
  switchboard completions fish > ~/.config/fish/completions/switchboard.fish")]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  switchboard man > switchboard.1\n  switchboard man --out ~/.local/share/man/man1"
)]
pub struct ManArgs {
    /// Write a page for each command into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn completions(args: CompletionsArgs) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "switchboard", &mut script);
    output::exact(&script);
    Ok(())
}

pub fn man(args: ManArgs) -> Result<()> {
    if let Some(folder) = args.out {
        return fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("Cannot write to {}", folder.display()));
    }
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command()).render(&mut page)?;
    output::exact(&page);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use clap::{Parser, error::ErrorKind};

    use super::*;

    /// The arguments of a shell line that runs `switchboard`, up to any pipe or redirection.
    fn arguments(line: &str) -> Option<Vec<String>> {
        let line = line.trim().trim_start_matches("$ ").replace("cargo run --release --", "switchboard");
        let words = shlex::split(&line)?.into_iter().skip_while(|word| word.contains('='));
        let is_operator = |word: &str| word.starts_with(['|', '>', '<', '&', ';']) || word.starts_with("2>");
        let words: Vec<_> = words.take_while(|word| !is_operator(word)).collect();
        (words.first()? == "switchboard").then_some(words)
    }

    /// How many command lines there are.
    fn assert_all_parse<'a>(lines: impl Iterator<Item = &'a str>, place: &str) -> usize {
        let commands: Vec<_> = lines.filter_map(arguments).collect();
        for words in &commands {
            if let Err(error) = Cli::try_parse_from(words) {
                let is_answer = matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
                assert!(is_answer, "{place}: {}\n{error}", words.join(" "));
            }
        }
        commands.len()
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples = assert_all_parse(help.lines(), command.get_name());
            assert!(examples > 0 || command.has_subcommands(), "{} has no example", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn every_command_line_in_the_docs_parses() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let pages =
            [root, &root.join("docs")].map(|folder| fs::read_dir(folder).unwrap()).into_iter().flatten();
        let mut checked = 0;
        for path in
            pages.map(|page| page.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()))
        {
            let page = fs::read_to_string(&path).unwrap().replace("\\\n", " ");
            let blocks = page.split("```").skip(1).step_by(2);
            let shell = blocks.filter(|block| !block.starts_with("text") && !block.starts_with("toml"));
            checked += assert_all_parse(shell.flat_map(str::lines), &path.display().to_string());
        }
        assert!(checked > 0);
    }
}
