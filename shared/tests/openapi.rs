use switchboard_shared::api::openapi;

#[test]
fn the_document_in_docs_is_fresh() {
    let kept: serde_json::Value = serde_json::from_str(include_str!("../../docs/openapi.json")).unwrap();
    assert!(kept == openapi::document(), "docs/openapi.json is stale: run `cargo xtask openapi`");
}
