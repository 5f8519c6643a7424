//! Published signatures and example bodies, which are not in this repository.
//!
//! `SWITCHBOARD_PUBLIC_DATA=folder cargo test --workspace --test public_data -- --ignored`

mod payloads;
mod vectors;

/// It holds `vectors.json` and `payloads/`.
fn folder() -> std::path::PathBuf {
    std::env::var_os("SWITCHBOARD_PUBLIC_DATA").expect("SWITCHBOARD_PUBLIC_DATA names the folder").into()
}
