//! The OpenAPI document, generated from the API's types.

use http::Method;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{Access, ApiError, Endpoint, Import, PREFIX, Raw, endpoints, wire::field_name};

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|s| s.definitions_path = "/components/schemas".into());
    let mut builder = Builder { schemas: settings.into_generator(), paths: Map::new() };
    endpoints::describe_all(&mut builder);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Switchboard admin API", "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": PREFIX }],
        "security": [{ "token": [] }],
        "paths": builder.paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": builder.schemas.take_definitions(true),
        },
    })
}

pub(super) struct Builder {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Builder {
    pub(super) fn add<E: Endpoint>(&mut self, access: Access) {
        let mut request = E::json_schema(&mut self.schemas);
        let mut take = |key| request.remove(key).unwrap_or_default();
        let summary = take("description");
        let mut fields: Map<String, Value> = serde_json::from_value(take("properties")).unwrap_or_default();
        let mut required: Vec<String> = serde_json::from_value(take("required")).unwrap_or_default();

        let mut parameters = Vec::new();
        for name in E::PATH.split('/').filter_map(field_name) {
            required.retain(|field| field != name);
            parameters
                .push(json!({ "name": name, "in": "path", "required": true, "schema": fields.remove(name) }));
        }
        let mut operation = Map::new();
        if E::METHOD == Method::GET {
            let in_query = |(name, schema)| json!({ "name": name, "in": "query", "schema": schema });
            parameters.extend(fields.into_iter().map(in_query));
        } else if E::PATH == Import::PATH {
            operation.insert("requestBody".into(), json!({ "content": self.content::<Raw>() }));
        } else if !fields.is_empty() {
            let schema = json!({ "type": "object", "properties": fields, "required": required });
            operation.insert(
                "requestBody".into(),
                json!({ "content": { "application/json": { "schema": schema } } }),
            );
        }
        let token = match access {
            Access::Read => "Either token may call it.",
            Access::Admin => "It needs the admin token.",
        };
        let responses = json!({
            "200": { "description": "Success.", "content": self.content::<E::Reply>() },
            "default": { "description": "A code and a sentence.", "content": self.content::<ApiError>() },
        });
        operation.extend([
            ("operationId".into(), json!(E::schema_name())),
            ("summary".into(), summary),
            ("description".into(), json!(token)),
            ("parameters".into(), json!(parameters)),
            ("responses".into(), responses),
        ]);
        if let Value::Object(methods) = self.paths.entry(E::PATH).or_insert_with(|| json!({})) {
            methods.insert(E::METHOD.as_str().to_lowercase(), operation.into());
        }
    }

    fn content<T: JsonSchema>(&mut self) -> Value {
        if T::schema_name() == Raw::schema_name() {
            return json!({ "*/*": {} });
        }
        json!({ "application/json": { "schema": self.schemas.subschema_for::<T>() } })
    }
}
