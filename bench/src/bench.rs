//! What all groups of measures share.

use std::{
    cell::OnceCell,
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xtask::worker::{self, Bundle};

use crate::{Options, bodies::Bodies, stock::Stock};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    Local,
    /// The Worker and its Durable Objects, on workerd
    #[value(alias = "workerd")]
    Edge,
}

impl Host {
    pub fn pick<T>(self, local: T, edge: T) -> T {
        match self {
            Self::Local => local,
            Self::Edge => edge,
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.pick("local", "workerd"))
    }
}

pub struct Bench {
    pub binary: PathBuf,
    pub payloads: Option<Bodies>,
    scale: f64,
    bundle: OnceCell<Bundle>,
    local_stock: tokio::sync::OnceCell<Stock>,
    edge_stock: tokio::sync::OnceCell<Stock>,
    folder: TempDir,
}

impl Bench {
    pub fn new(options: &Options) -> Result<Self> {
        let binary = options.binary.clone().unwrap_or(std::env::current_exe()?.with_file_name("switchboard"));
        // The system's temporary folder may be in memory, where a commit costs nothing.
        let parent = xtask::target_dir().join("bench-data");
        fs::create_dir_all(&parent)?;
        Ok(Self {
            binary: binary.canonicalize().with_context(|| format!("Cannot find {}", binary.display()))?,
            payloads: options.payloads.as_deref().map(Bodies::read).transpose()?,
            scale: options.scale,
            bundle: OnceCell::new(),
            local_stock: Default::default(),
            edge_stock: Default::default(),
            folder: TempDir::new_in(parent.canonicalize()?)?,
        })
    }

    /// How many events to use where a full run has `usual`.
    pub fn scaled(&self, usual: usize) -> usize {
        const FEWEST: usize = 20;
        ((usual as f64 * self.scale) as usize).max(FEWEST.min(usual))
    }

    pub fn new_folder(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(self.folder.path())?)
    }

    /// Stands in for the user's home, so that no command touches their logins.
    pub fn home(&self) -> &Path {
        self.folder.path()
    }

    pub fn bundle(&self) -> Result<&Bundle> {
        if let Some(bundle) = self.bundle.get() {
            return Ok(bundle);
        }
        let built = worker::build()?;
        Ok(self.bundle.get_or_init(|| built))
    }

    pub async fn stock(&self, host: Host) -> Result<&Stock> {
        host.pick(&self.local_stock, &self.edge_stock).get_or_try_init(|| Stock::build(self, host)).await
    }
}
