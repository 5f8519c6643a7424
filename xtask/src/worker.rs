//! Builds the Worker into `build/`, where wrangler and workerd take it from.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use walkdir::WalkDir;
use wasm_bindgen_cli_support::Bindgen;

use crate::{cargo, exclusively, root, run, target_dir};

const TARGET: &str = "wasm32-unknown-unknown";

pub struct Bundle {
    pub folder: PathBuf,
    /// Relative to the folder, with the entry first.
    pub modules: Vec<String>,
}

pub fn build() -> anyhow::Result<Bundle> {
    let _lock = exclusively("worker")?;
    add_target()?;
    run(cargo().args(["build", "--profile", "edge", "--package", "switchboard-edge", "--target", TARGET]))?;
    let wasm = target_dir().join(TARGET).join("edge/switchboard_edge.wasm");
    let (folder, entry) = (root().join("build"), root().join("backend/edge/index.js"));
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    // The entry is written last, so it also says that the bundle is whole.
    if modified(&folder.join("index.js")) < modified(&wasm).max(modified(&entry)) {
        fs::remove_dir_all(&folder).ok();
        let mut bindgen = Bindgen::new();
        bindgen
            .input_path(&wasm)
            .out_name("switchboard")
            .web(true)?
            .typescript(false)
            .force_enable_abort_handler(true);
        bindgen.remove_name_section(true).remove_producers_section(true).generate(&folder)?;
        fs::write(folder.join("index.js"), fs::read(entry)?)?;
    }
    let mut modules = Vec::new();
    for entry in WalkDir::new(&folder) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "js" || extension == "wasm") {
            modules.push(path.strip_prefix(&folder)?.to_string_lossy().into_owned());
        }
    }
    modules.sort_by_key(|module| module != "index.js");
    Ok(Bundle { folder, modules })
}

fn add_target() -> anyhow::Result<()> {
    let libraries =
        Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]).output()?.stdout;
    if !Path::new(String::from_utf8_lossy(&libraries).trim()).exists() {
        run(Command::new("rustup").args(["target", "add", TARGET]))?;
    }
    Ok(())
}
