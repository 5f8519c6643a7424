//! Where the program keeps its own files, and how it writes the ones that hold secrets.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use etcetera::{BaseStrategy, base_strategy::Xdg};
use tempfile::NamedTempFile;

fn folder(base: impl Fn(&Xdg) -> PathBuf) -> Result<PathBuf> {
    let home = Xdg::new().context("There is no home folder. Set HOME")?;
    Ok(base(&home).join("switchboard"))
}

pub fn config_folder() -> Result<PathBuf> {
    folder(Xdg::config_dir)
}

pub fn data_folder() -> Result<PathBuf> {
    folder(Xdg::data_dir)
}

pub fn state_folder() -> Result<PathBuf> {
    folder(|home| home.state_dir().unwrap_or_else(|| home.cache_dir()))
}

/// A file that its owner alone can read, and that appears at its path whole or not at all.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path) -> io::Result<Self> {
        // Following a link replaces its target, and leaves the link.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        Ok(Self { file: NamedTempFile::new_in(path.parent().unwrap_or(&path))?, path })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file_mut().write_all(bytes)
    }

    pub fn publish(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(&self.path)?;
        fs::File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()
    }
}

pub fn make_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces one of the program's own files, and makes its folder if need be.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, Draft::publish)
}

/// For a file that changes often, and whose last changes may go with a power cut.
pub fn save_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, |draft| Ok(draft.file.persist(&draft.path).map(drop)?))
}

fn replace(path: &Path, bytes: &[u8], publish: fn(Draft) -> io::Result<()>) -> Result<()> {
    let write = || {
        path.parent().map(make_private_folder).transpose()?;
        let mut draft = Draft::new(path)?;
        draft.write(bytes)?;
        publish(draft)
    };
    write().with_context(|| format!("Cannot write {}", path.display()))
}

/// The text of a file that need not exist.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).with_context(|| format!("Cannot read {}", path.display())),
    }
}
