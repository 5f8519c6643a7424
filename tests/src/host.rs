//! The hosts that the engine runs on, and how each is started.

use std::{net::SocketAddr, path::Path, process::Command, sync::LazyLock};

use crate::{Home, READ_TOKEN, TOKEN, platform, tls};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Local,
    /// The Worker on workerd.
    Edge {
        hubs: u8,
    },
}

impl Host {
    pub const EDGE: Self = Self::Edge { hubs: 1 };
    pub const FOUR_HUBS: Self = Self::Edge { hubs: 4 };
    pub const MOST_HUBS: Self = Self::Edge { hubs: switchboard_shared::limits::HUBS };

    pub fn hubs(self) -> u8 {
        match self {
            Self::Local => 1,
            Self::Edge { hubs } => hubs,
        }
    }
}

/// Makes a test of each `async fn(Host)` for each host: `NAME::local`, `NAME::edge` and `NAME::four_hubs`.
#[macro_export]
macro_rules! on_every_host {
    ($($(#[$attribute:meta])* $test:ident),+ $(,)?) => {
        $($crate::on_hosts!([local: Local, edge: EDGE, four_hubs: FOUR_HUBS] [$(#[$attribute])*] $test);)+
    };
}

/// Like [`on_every_host!`], and also `NAME::most_hubs`, which `.ci/run` runs.
#[macro_export]
macro_rules! on_every_host_and_the_most_hubs {
    ($($test:ident),+ $(,)?) => {
        $(mod $test {
            $crate::on_hosts!(local Local [] $test);
            $crate::on_hosts!(edge EDGE [] $test);
            $crate::on_hosts!(four_hubs FOUR_HUBS [] $test);
            $crate::on_hosts!(most_hubs MOST_HUBS [#[ignore = "slow with 32 hubs; .ci/run runs it"]] $test);
        })+
    };
}

/// Like [`on_every_host!`], for what only the Worker has.
#[macro_export]
macro_rules! on_edge_hosts {
    ($($test:ident),+ $(,)?) => {
        $($crate::on_hosts!([edge: EDGE, four_hubs: FOUR_HUBS] [] $test);)+
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! on_hosts {
    ([$($label:ident: $host:ident),+] $attributes:tt $test:ident) => {
        mod $test {
            $($crate::on_hosts!($label $host $attributes $test);)+
        }
    };
    ($label:ident $host:ident [$(#[$attribute:meta])*] $test:ident) => {
        #[test]
        $(#[$attribute])*
        fn $label() {
            $crate::run(super::$test($crate::Host::$host));
        }
    };
}

/// Runs a test. Receivers get a thread of their own, so they answer while the test computes or blocks.
pub fn run(test: impl Future<Output = ()>) {
    xtask::process::allow_many_sockets().unwrap();
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap()
        .block_on(test);
}

/// What a server is started with.
#[derive(Debug, Clone)]
pub struct Settings {
    pub host: Host,
    pub allow_private: bool,
    /// Whether it is given [`TOKEN`] and [`READ_TOKEN`].
    pub tokens: bool,
    /// Writes past this size of a file fail, as they do on a full disk.
    pub file_size_limit: Option<u64>,
    /// The hard limit on open files.
    pub descriptor_limit: Option<u64>,
}

impl From<Host> for Settings {
    fn from(host: Host) -> Self {
        Self { host, allow_private: true, tokens: true, file_size_limit: None, descriptor_limit: None }
    }
}

static WORKER: LazyLock<xtask::worker::Bundle> =
    LazyLock::new(|| xtask::worker::build().expect("the Worker builds"));

impl Settings {
    pub fn command(&self, home: &Home, listen: SocketAddr, data: &Path) -> anyhow::Result<Command> {
        let ca_file = home.write("test-ca.pem", tls::authority_pem());
        let mut command = match self.host {
            Host::Local => {
                let mut serve = Command::new(crate::program());
                serve.args(["serve", "--listen", &listen.to_string()]);
                serve.arg("--data").arg(data).arg("--ca-file").arg(ca_file);
                serve.args(self.allow_private.then_some("--allow-private"));
                serve
            }
            Host::Edge { hubs } => {
                let options = xtask::workerd::Options {
                    listen,
                    data: data.to_owned(),
                    allow_private: self.allow_private,
                    ca_file: Some(ca_file),
                    hubs,
                    wrapper: Some(platform::WRAPPER),
                };
                xtask::workerd::command(&WORKER, &options)?
            }
        };
        let file_size =
            self.file_size_limit.map(|bytes| format!("trap '' XFSZ; ulimit -S -f {};", bytes / 512));
        let descriptors = self.descriptor_limit.map(|count| format!("ulimit -n {count};"));
        let limits: String = file_size.into_iter().chain(descriptors).collect();
        if !limits.is_empty() {
            // The shell becomes the server, which inherits the limits and gets an error in place of the signal.
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(format!(r#"{limits} exec "$0" "$@""#));
            shell.arg(command.get_program()).args(command.get_args());
            command = shell;
        }
        home.isolate(&mut command);
        if self.tokens {
            command.envs([("SWITCHBOARD_TOKEN", TOKEN), ("SWITCHBOARD_READ_TOKEN", READ_TOKEN)]);
        }
        Ok(command)
    }
}
