//! The folder with the database, the lock and the token. It holds secrets, so it is its owner's alone.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use switchboard_shared::Secret;

const TOKEN: &str = "token";

/// Held for as long as the server runs.
pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl DataFolder {
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let unusable =
            || format!("Cannot use {} as the data folder; give another with --data", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let lock = open_private(&path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "Another server is using {}. Stop it, or give this one its own folder with --data.",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }

    /// SQLite gives its other files this one's permissions.
    pub fn database(&self) -> anyhow::Result<PathBuf> {
        let path = self.path.join("switchboard.sqlite");
        open_private(&path).with_context(|| format!("Cannot open {}", path.display()))?;
        Ok(path)
    }

    /// The token that a server made for itself in this folder, or else a new one.
    pub fn token(&self) -> anyhow::Result<Secret> {
        let stored = fs::read_to_string(self.path.join(TOKEN)).map(Secret::from);
        if let Some(token) = stored.ok().filter(|token| !token.expose().is_empty()) {
            return Ok(token);
        }
        let token = format!("sb_{}", hex::encode(random_bytes()?));
        let store = || {
            let mut file = open_private(&self.path.join(TOKEN))?;
            file.write_all(format!("{token}\n").as_bytes())?;
            file.sync_all()
        };
        store().with_context(|| format!("Cannot store a token in {}", self.path.display()))?;
        Ok(token.into())
    }
}

pub fn random_bytes() -> anyhow::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("The system gives no random numbers: {error}"))?;
    Ok(bytes)
}
