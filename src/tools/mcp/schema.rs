//! Rewrites a tool's JSON Schema in the subset that providers accept.
//!
//! One schema that a provider refuses fails every request of the session. Loosening is safe, since
//! the server checks the arguments itself.

use serde_json::{Map, Value, json};

pub(super) const LARGEST: usize = 128 << 10;
const DEEPEST: usize = 24;
const CHOICES: [&str; 2] = ["anyOf", "oneOf"];
/// Copied as they are.
const KEPT: &str = "default description enum format maxItems maxLength maximum minItems minLength minimum \
                    pattern required title type";
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

type Schema = Map<String, Value>;

/// `None` if it passes the limit of size once its references are filled in.
pub(super) fn acceptable(root: &Value) -> Option<Value> {
    let mut rewrite = Rewrite { root, entered: vec!["#"], room: LARGEST };
    let mut schema = rewrite.schema(root, 0)?;
    // The top must be a plain object, so its alternatives become optional properties.
    for mut choice in take_list(&mut schema, "anyOf").into_iter().filter_map(object) {
        choice.remove("required");
        merge(&mut schema, choice);
    }
    schema.retain(|key, _| matches!(key.as_str(), "properties" | "required" | "additionalProperties"));
    schema.insert("type".to_owned(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    Some(schema.into())
}

struct Rewrite<'s> {
    root: &'s Value,
    /// The references being filled in. One that leads back into itself stands for any object.
    entered: Vec<&'s str>,
    room: usize,
}

impl<'s> Rewrite<'s> {
    fn schema(&mut self, given: &'s Value, depth: usize) -> Option<Schema> {
        let kept = KEPT.split(' ').filter_map(|key| Some((key.to_owned(), given.get(key)?.clone())));
        let mut schema: Schema = kept.filter(|(key, value)| is_sound(key, value)).collect();
        self.spend(serde_json::to_string(&schema).ok()?.len())?;
        if depth < DEEPEST {
            self.parts(given, &mut schema, depth + 1)?;
            self.inherit(given, &mut schema, depth + 1)?;
        }
        if let Some(constant) = given.get("const") {
            self.spend(constant.to_string().len())?;
            schema.insert("enum".to_owned(), json!([constant]));
        }
        Some(tidy(schema))
    }

    fn parts(&mut self, given: &'s Value, schema: &mut Schema, depth: usize) -> Option<()> {
        if let Some(properties) = given["properties"].as_object() {
            let mut rewritten = Schema::new();
            for (name, property) in properties {
                self.spend(name.len())?;
                let property = self.schema(property, depth)?;
                let required = list(&given["required"]).iter().any(|required| required == name);
                rewritten
                    .insert(name.clone(), if required { property } else { without_null(property) }.into());
            }
            schema.insert("properties".to_owned(), rewritten.into());
        }
        for key in ["items", "additionalProperties"].into_iter().filter(|key| given[key].is_object()) {
            schema.insert(key.to_owned(), self.schema(&given[key], depth)?.into());
        }
        let choices = CHOICES.iter().flat_map(|key| list(&given[key]));
        let choices: Vec<Schema> = choices.map(|choice| self.schema(choice, depth)).collect::<Option<_>>()?;
        if !choices.is_empty() {
            schema.insert("anyOf".to_owned(), choices.into());
        }
        Some(())
    }

    fn inherit(&mut self, given: &'s Value, schema: &mut Schema, depth: usize) -> Option<()> {
        for part in list(&given["allOf"]) {
            merge(schema, self.schema(part, depth)?);
        }
        let Some(reference) = given["$ref"].as_str() else { return Some(()) };
        if self.entered.contains(&reference) {
            schema.entry("type").or_insert("object".into());
        } else if let Some(target) = reference.strip_prefix('#').and_then(|path| self.root.pointer(path)) {
            self.entered.push(reference);
            merge(schema, self.schema(target, depth)?);
            self.entered.pop();
        }
        Some(())
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room.checked_sub(bytes)?;
        Some(())
    }
}

fn is_sound(key: &str, value: &Value) -> bool {
    let is_type = |value: &Value| value.as_str().is_some_and(|name| TYPES.contains(&name));
    match key {
        "default" => !value.is_null(),
        "enum" | "required" => !list(value).is_empty(),
        "type" => is_type(value) || (!list(value).is_empty() && list(value).iter().all(is_type)),
        "description" | "format" | "pattern" | "title" => value.is_string(),
        _ => value.is_number(),
    }
}

/// One type each, items for every array, and nothing required that is not described.
fn tidy(mut schema: Schema) -> Schema {
    if schema.get("type").is_some_and(Value::is_array) {
        let mut choices = Vec::new();
        for kind in take_list(&mut schema, "type") {
            let own: &[&str] = match kind.as_str() {
                Some("array") => &["items"],
                Some("object") => &["properties", "required", "additionalProperties"],
                _ => &[],
            };
            let own = own.iter().filter_map(|key| schema.remove_entry(*key));
            choices.push(tidy(own.chain([("type".to_owned(), kind)]).collect()));
        }
        schema.entry("anyOf").or_insert(choices.into());
    }
    if schema.get("type").is_some_and(|kind| kind == "array") {
        schema.entry("items").or_insert(json!({}));
    }
    let mut required = take_list(&mut schema, "required");
    let described = |name: &str| schema.get("properties").is_some_and(|all| all.get(name).is_some());
    required.retain(|name| name.as_str().is_some_and(described));
    required.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
    required.dedup();
    if !required.is_empty() {
        schema.insert("required".to_owned(), required.into());
    }
    schema
}

/// An optional property can be left out, so it need not be null as well.
fn without_null(mut schema: Schema) -> Schema {
    let mut choices = take_list(&mut schema, "anyOf");
    choices.retain(|choice| choice["type"] != "null");
    if choices.len() > 1 {
        schema.insert("anyOf".to_owned(), choices.into());
    } else if let Some(only) = choices.pop().and_then(object) {
        merge(&mut schema, only);
    }
    schema
}

/// What `schema` says itself wins.
fn merge(schema: &mut Schema, other: Schema) {
    for (key, value) in other {
        match (key.as_str(), schema.get_mut(&key), value) {
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                for (name, property) in more {
                    own.entry(name).or_insert(property);
                }
            }
            ("required", Some(Value::Array(own)), Value::Array(more)) => own.extend(more),
            (_, Some(_), _) => {}
            (_, None, value) => drop(schema.insert(key, value)),
        }
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn take_list(schema: &mut Schema, key: &str) -> Vec<Value> {
    if let Some(Value::Array(items)) = schema.remove(key) { items } else { Vec::new() }
}

fn object(value: Value) -> Option<Schema> {
    if let Value::Object(schema) = value { Some(schema) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(property: Value, expected: Value) {
        let definitions = json!({
            "Day": {"type": "string", "description": "A day"},
            "Tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/Tree"}}},
        });
        let given = json!({"$schema": "x", "$defs": definitions, "properties": {"definitions": property}});
        assert_eq!(
            acceptable(&given),
            Some(json!({"type": "object", "properties": {"definitions": expected}}))
        );
    }

    #[test]
    fn properties_are_simplified() {
        check(
            json!({"$ref": "#/$defs/Day", "description": "When"}),
            json!({"type": "string", "description": "When"}),
        );
        check(
            json!({"$ref": "#/$defs/Tree"}),
            json!({"type": "object", "properties": {"left": {"type": "object"}}}),
        );
        check(json!({"$ref": "other.json"}), json!({}));
        check(
            json!({"anyOf": [{"type": "integer"}, {"type": "null"}], "default": null}),
            json!({"type": "integer"}),
        );
        check(json!({"type": ["array", "null"]}), json!({"type": "array", "items": {}}));
        check(
            json!({"type": ["string", "number"]}),
            json!({"anyOf": [{"type": "string"}, {"type": "number"}]}),
        );
        check(json!({"const": "a", "type": "str", "required": true}), json!({"enum": ["a"]}));
        check(json!("string"), json!({}));
    }

    #[test]
    fn the_top_is_always_a_plain_object() {
        assert_eq!(acceptable(&Value::Null), Some(json!({"type": "object", "properties": {}})));
        let one = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name, "ghost"]});
        let text = json!({"type": "string"});
        assert_eq!(
            acceptable(&json!({"allOf": [one("a")], "oneOf": [one("b"), one("c")]})),
            Some(
                json!({"type": "object", "properties": {"a": text, "b": text, "c": text}, "required": ["a"]})
            )
        );
    }

    #[test]
    fn a_required_property_may_stay_null() {
        let given = json!({"properties": {"a": {"type": ["string", "null"]}}, "required": ["a"]});
        assert_eq!(acceptable(&given).unwrap()["properties"]["a"]["anyOf"][1]["type"], "null");
    }

    #[test]
    fn references_that_multiply_are_refused() {
        let level =
            |level: usize| json!({"anyOf": vec![json!({"$ref": format!("#/$defs/{}", level + 1)}); 9]});
        assert_eq!(
            acceptable(&json!({"$ref": "#/$defs/0", "$defs": (0..12).map(level).collect::<Value>()})),
            None
        );
    }
}
