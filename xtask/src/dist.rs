//! The release archive for this machine's platform.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use crate::{cargo, root, run, target_dir};

const COPIED: [&str; 6] = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE-MIT",
    "LICENSE-APACHE",
    "packaging/switchboard.service",
];
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "switchboard.bash"), ("zsh", "_switchboard"), ("fish", "switchboard.fish")];

/// Gives the archive's path.
pub fn build() -> anyhow::Result<PathBuf> {
    run(cargo().args(["build", "--release", "--locked", "--package", "switchboard"]))?;
    let name = format!("switchboard-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let dist = target_dir().join("dist");
    let folder = dist.join(&name);
    fs::remove_dir_all(&folder).ok();
    fs::create_dir_all(folder.join("completions"))?;

    let binary = folder.join("switchboard");
    fs::copy(target_dir().join("release/switchboard"), &binary)?;
    run(Command::new("cp").current_dir(root()).arg("-R").args(COPIED).arg("docs").arg(&folder))?;
    for (shell, file) in COMPLETIONS {
        run(Command::new(&binary)
            .args(["completions", shell])
            .stdout(File::create(folder.join("completions").join(file))?))?;
    }
    run(Command::new(&binary).args(["man", "--out"]).arg(folder.join("man")))?;

    let archive = dist.join(format!("{name}.tar.gz"));
    run(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(&dist).arg(&name))?;
    Ok(archive)
}
