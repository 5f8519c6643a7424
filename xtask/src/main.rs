// Depending on the whole program for this would slow every task's build.
#[path = "../../console/src/listen_address.rs"]
mod listen_address;

use std::{ffi::OsString, net::SocketAddr, os::unix::process::CommandExt, path::PathBuf, process::Command};

use clap::Parser;
use switchboard_shared::{api::openapi, limits};
use xtask::{cargo, picture, root, run, target_dir, worker, workerd};

/// Builds, runs and measures Switchboard.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Builds the Worker into build/.
    Worker,
    /// Builds the Worker and runs it on workerd. Its token comes from SWITCHBOARD_TOKEN.
    Edge {
        /// The address to listen on; a port alone means loopback.
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = listen_address::parse)]
        listen: SocketAddr,
        #[arg(long, default_value = "switchboard-data")]
        data: PathBuf,
        /// Also deliver over plain http, and to loopback and private addresses.
        #[arg(long)]
        allow_private: bool,
        /// Certificates to trust for deliveries, in PEM.
        #[arg(long)]
        ca_file: Option<PathBuf>,
        /// How many hubs to spread events over [default: HUBS in wrangler.toml]
        #[arg(long, value_parser = clap::value_parser!(u8).range(1..=i64::from(limits::HUBS)))]
        hubs: Option<u8>,
    },
    /// Makes the release archive, and prints its path.
    Dist,
    /// Measures the release build beside a bare relay, and prints a table. `bench --help` has the options.
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Writes docs/openapi.json from the API's types.
    Openapi,
    /// Plays the demo for a few minutes, and writes its screen to docs/console.svg.
    Picture,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Worker => worker::build().map(drop),
        Task::Edge { listen, data, allow_private, ca_file, hubs } => {
            let hubs = hubs.unwrap_or(workerd::Wrangler::read()?.vars.hubs);
            let mut command = workerd::command(
                &worker::build()?,
                &workerd::Options { listen, data, allow_private, ca_file, hubs, wrapper: None },
            )?;
            eprintln!("Switchboard is on workerd at http://{listen}");
            if std::env::var_os("SWITCHBOARD_TOKEN").is_none() {
                eprintln!("SWITCHBOARD_TOKEN is not set, so it will refuse every admin call.");
            }
            // workerd takes this process's place, and so gets its signals.
            Err(command.exec().into())
        }
        Task::Picture => picture::make(),
        Task::Dist => xtask::dist::build().map(|archive| println!("{}", archive.display())),
        Task::Bench { options } => {
            let packages = ["--package", "switchboard", "--package", "switchboard-bench"];
            run(cargo().args(["build", "--release"]).args(packages))?;
            Err(Command::new(target_dir().join("release/switchboard-bench")).args(options).exec().into())
        }
        Task::Openapi => {
            Ok(std::fs::write(root().join("docs/openapi.json"), format!("{:#}\n", openapi::document()))?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edge_takes_the_addresses_that_serve_takes() {
        for typed in ["8787", ":8787", "localhost:8787", "127.0.0.1:8787"] {
            let task = Task::try_parse_from(["xtask", "edge", "--listen", typed]).unwrap();
            assert!(
                matches!(task, Task::Edge { listen, .. } if listen.to_string() == "127.0.0.1:8787"),
                "{typed}"
            );
        }
    }
}
