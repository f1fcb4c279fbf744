//! Reads a model's arguments the way it meant them.

use serde_json::Value;

use crate::domain::{TooDeep, ToolError};

/// Parses `text`, and converts each value that has the wrong JSON type but an obvious meaning.
pub(super) fn read(text: &str, schema: &Value) -> Result<Value, ToolError> {
    let mut arguments: Value = serde_json::from_str(text).map_err(|error| {
        ToolError::Failed(match TooDeep::find(text.as_bytes()) {
            Some(problem) => format!("nothing was run: {problem}"),
            None => format!(
                "nothing was run: the arguments are not valid JSON ({error}). If they were cut off, send less at once"
            ),
        })
    })?;
    coerce(&mut arguments, schema);
    if !arguments.is_object() {
        return Err(ToolError::Failed("nothing was run: the arguments must be a JSON object".to_owned()));
    }
    Ok(arguments)
}

fn coerce(value: &mut Value, schema: &Value) {
    let Some(wanted) = schema["type"].as_str() else { return };
    if let Some(converted) = convert(value, wanted) {
        *value = converted;
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, &schema["items"])),
        Value::Object(fields) => fields.retain(|name, field| {
            let schema = &schema["properties"][name];
            coerce(field, schema);
            // Models write null for "not given".
            !(field.is_null() && schema["type"].is_string())
        }),
        _ => {}
    }
}

fn convert(value: &Value, wanted: &str) -> Option<Value> {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).ok();
    match (wanted, value) {
        ("integer", Value::Number(number)) if number.is_f64() => {
            number.as_f64().filter(|number| number.fract() == 0.0).map(|number| (number as i64).into())
        }
        ("integer" | "number", Value::String(text)) => {
            parsed(text).filter(Value::is_number).map(|number| convert(&number, wanted).unwrap_or(number))
        }
        ("boolean", Value::String(text)) => parsed(&text.to_lowercase()).filter(Value::is_boolean),
        ("string", Value::Number(_) | Value::Bool(_) | Value::Array(_) | Value::Object(_)) => {
            Some(value.to_string().into())
        }
        ("object", Value::String(text)) => parsed(text).filter(Value::is_object),
        ("array", Value::String(text)) => {
            Some(parsed(text).filter(Value::is_array).unwrap_or_else(|| vec![value.clone()].into()))
        }
        ("array", Value::Number(_) | Value::Bool(_) | Value::Object(_)) => Some(vec![value.clone()].into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        json!({"type": "object", "properties": {
            "count": {"type": "integer"}, "all": {"type": "boolean"}, "name": {"type": "string"},
            "sizes": {"type": "array", "items": {"type": "number"}},
        }})
    }

    #[test]
    fn obvious_meanings_are_kept() {
        for (written, meant) in [
            (
                json!({"count": " 3 ", "all": "True", "name": 7}),
                json!({"count": 3, "all": true, "name": "7"}),
            ),
            (json!({"count": 3.0, "name": null, "other": null}), json!({"count": 3, "other": null})),
            (json!({"sizes": "[1, \"2.5\"]"}), json!({"sizes": [1, 2.5]})),
            (json!({"sizes": 4}), json!({"sizes": [4]})),
            (json!("{\"count\": \"3\"}"), json!({"count": 3})),
            (json!({"count": "many", "all": "perhaps"}), json!({"count": "many", "all": "perhaps"})),
        ] {
            assert_eq!(read(&written.to_string(), &schema()).unwrap(), meant);
        }
    }

    #[test]
    fn what_is_not_an_object_is_refused() {
        for text in [r#"{"name":"ab"#, "[]", "null", ""] {
            assert!(read(text, &schema()).unwrap_err().to_string().starts_with("nothing was run"));
        }
    }
}
