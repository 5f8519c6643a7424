//! Turns the starter config into JSON, so that the Worker needs no TOML parser.

use std::{env, error::Error, fs, path::Path};

const STARTER: &str = "../../shared/src/config/starter.toml";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={STARTER}");
    let config: serde_json::Value = toml::from_str(&fs::read_to_string(STARTER)?)?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("starter.json"), config.to_string())?)
}
