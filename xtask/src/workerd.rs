//! Runs the Worker on workerd, with the settings that wrangler.toml gives it on Cloudflare.

use std::{
    fs::{self, DirBuilder, File},
    net::SocketAddr,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, anyhow};
use serde::Deserialize;

use crate::{exclusively, root, run, target_dir, worker::Bundle};

const VERSION: &str = "1.20261217.1";

pub struct Options {
    pub listen: SocketAddr,
    pub data: PathBuf,
    pub allow_private: bool,
    /// Certificates to trust for deliveries, beside the browsers'.
    pub ca_file: Option<PathBuf>,
    pub hubs: u8,
    /// The text of a module that takes the entry's place and imports it. It may use `AsyncLocalStorage`.
    pub wrapper: Option<&'static str>,
}

#[derive(Deserialize)]
pub struct Wrangler {
    compatibility_date: String,
    compatibility_flags: Vec<String>,
    pub vars: Variables,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct Variables {
    pub hubs: u8,
}

impl Wrangler {
    pub fn read() -> anyhow::Result<Self> {
        toml::from_str(&fs::read_to_string(root().join("wrangler.toml"))?)
            .context("Cannot read wrangler.toml")
    }
}

/// Installs the pinned workerd through npm, unless it is there.
pub fn install() -> anyhow::Result<PathBuf> {
    let _lock = exclusively("workerd")?;
    let folder = target_dir().join(format!("workerd-{VERSION}"));
    let binary = folder.join("node_modules/workerd/bin/workerd");
    if !binary.exists() {
        fs::create_dir_all(&folder)?;
        let package = format!("workerd@{VERSION}");
        run(Command::new("npm")
            .args(["install", "--silent", "--no-audit", "--no-fund", "--prefix"])
            .arg(&folder)
            .arg(package))?;
    }
    Ok(binary)
}

/// It takes SWITCHBOARD_TOKEN and SWITCHBOARD_READ_TOKEN from its environment.
pub fn command(bundle: &Bundle, options: &Options) -> anyhow::Result<Command> {
    let data = &options.data;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(data)
        .with_context(|| format!("Cannot create {}", data.display()))?;
    let lock = File::create(data.join("lock"))?;
    lock.try_lock().map_err(|_| {
        anyhow!(
            "Another server is using {}. Stop it, or give this one its own folder with --data.",
            data.display()
        )
    })?;
    let config = data.join("workerd.capnp");
    fs::write(&config, describe(bundle, options)?)?;
    let mut command = Command::new(install()?);
    command.arg("serve").arg("--import-path").arg(&bundle.folder).arg(config);
    command.arg("--directory-path").arg(format!("data={}", data.display()));
    // workerd locks nothing itself. As its standard input, our lock lives exactly as long as it does.
    command.stdin(lock);
    Ok(command)
}

fn describe(bundle: &Bundle, options: &Options) -> anyhow::Result<String> {
    let Wrangler { compatibility_date, mut compatibility_flags, .. } = Wrangler::read()?;
    compatibility_flags.extend(options.wrapper.map(|_| "nodejs_als".to_owned()));
    let Options { listen, allow_private, hubs, .. } = options;
    let module = |name: &String| {
        format!(
            "(name = {name:?}, {} = embed \"/{name}\")",
            if name.ends_with(".wasm") { "wasm" } else { "esModule" }
        )
    };
    let wrapper = options.wrapper.map(|text| format!(r#"(name = "wrapper.js", esModule = {text:?})"#));
    let modules = wrapper.into_iter().chain(bundle.modules.iter().map(module)).collect::<Vec<_>>().join(", ");
    let networks = if *allow_private { ["public", "private", "local"].as_slice() } else { &["public"] };
    let read =
        |path| fs::read_to_string(path).with_context(|| format!("Cannot read certificates from {path:?}"));
    let certificates = options.ca_file.iter().map(read).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(format!(
        r#"using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [{modules}],
      compatibilityDate = {compatibility_date:?},
      compatibilityFlags = {compatibility_flags:?},
      limits = (memoryMb = 128),
      bindings = [
        (name = "HUB", durableObjectNamespace = "Hub"),
        (name = "COURIER", durableObjectNamespace = "Courier"),
        (name = "HUBS", json = "{hubs}"),
        (name = "ALLOW_PRIVATE", json = "{allow_private}"),
        (name = "SWITCHBOARD_TOKEN", fromEnvironment = "SWITCHBOARD_TOKEN"),
        (name = "SWITCHBOARD_READ_TOKEN", fromEnvironment = "SWITCHBOARD_READ_TOKEN"),
      ],
      durableObjectNamespaces = [
        (className = "Hub", uniqueKey = "hub", enableSql = true),
        (className = "Courier", uniqueKey = "courier", enableSql = true),
      ],
      durableObjectStorage = (localDisk = "data"))),
    (name = "data", disk = (writable = true)),
    (name = "internet", network = (
      allow = {networks:?},
      tlsOptions = (trustBrowserCas = true, trustedCertificates = {certificates:?}))),
  ],
  sockets = [(name = "http", address = "{listen}", http = (), service = "main")],
);
"#
    ))
}
