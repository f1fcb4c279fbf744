//! `write_file`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::checkpoints::Checkpoints;
use super::watch::Watch;
use super::{TOOLSET, masked_write, shown};
use crate::domain::{Footprint, Role, Tool, ToolContext, ToolError, ToolSpec};
use crate::sandbox::Edit;
use crate::tools::Bench;

/// How the result begins if there was such a file.
pub(crate) const REPLACED: &str = "Replaced all of";

pub(super) struct WriteFile {
    pub(super) bench: Bench,
    pub(super) checkpoints: Arc<Checkpoints>,
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "write_file".to_owned(),
            description:
                "Create a file and its folders, or replace all of a file. To change a part, use patch."
                    .to_owned(),
            parameters: json!({"type": "object", "required": ["path", "content"], "properties": {
                "path": {"type": "string"},
                "content": {"type": "string"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        TOOLSET
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn footprint(&self, arguments: &Value, context: &ToolContext) -> Footprint {
        super::footprint(&self.bench, arguments, context)
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let Arguments { path, content } = serde_json::from_value(arguments)?;
        if self.bench.secrets.holds_mask(&content) {
            return Err(masked_write());
        }
        if path.trim().is_empty() || path.ends_with('/') {
            return Err(ToolError::Failed("`path` must end in the name of a file".to_owned()));
        }
        let place = self.bench.workplace(context)?;
        let path = place.resolve(&path);
        let real = place.writable(&path)?;
        let watch = Watch::new(&context.cancel);
        let history = self.checkpoints.open(&place.space, &watch)?;
        let (name, size) = (shown(&place, &path), content.len());
        let existed = match &place.away {
            Some(away) => away.test("-f", &real)?,
            None => place.space.open(&real).is_ok(),
        };
        let report = match existed {
            true => format!("{REPLACED} {name} with {size} bytes."),
            false => format!("Wrote {size} bytes to {name}."),
        };
        let edit = Edit { path: real, content: Some(content.into_bytes()), mode: None };
        super::apply(&place, &history, "write_file", vec![edit])?;
        Ok(report)
    }
}
