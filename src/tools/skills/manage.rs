//! `skill_manage`: the model writes down what it has learned.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Bench, MANAGE, TOOLSET};
use crate::domain::{Tool, ToolContext, ToolError, ToolSpec};
use crate::knowledge::skills::{Edit, is_keeper};

pub(super) struct Manage(pub(super) Bench);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Patch,
    Edit,
    Delete,
    WriteFile,
    RemoveFile,
}

#[derive(Deserialize)]
struct Arguments {
    action: Action,
    name: String,
    content: Option<String>,
    category: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    file_path: Option<String>,
    /// Hermes's name for the content of `write_file`, which its skills mention.
    file_content: Option<String>,
}

impl Tool for Manage {
    fn spec(&self) -> ToolSpec {
        let text = json!({"type": "string"});
        ToolSpec {
            name: MANAGE.to_owned(),
            description: "Save a procedure worth repeating as a skill, or fix one. For create and edit, content is \
                all of SKILL.md: YAML frontmatter with name and description, then steps and pitfalls. Members can \
                read skills: nothing private."
                .to_owned(),
            parameters: json!({"type": "object", "required": ["action", "name"], "properties": {
                "action": {"type": "string", "enum": ["create", "patch", "edit", "delete", "write_file", "remove_file"]},
                "name": text, "content": text, "category": text, "old_string": text, "new_string": text,
                "replace_all": {"type": "boolean"},
                "file_path": {"type": "string", "description": "In references/, templates/, scripts/ or assets/"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        TOOLSET
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        if !is_keeper(&context.envelope) {
            return Err(ToolError::Denied(
                "only an owner can change skills, and not from a group or a webhook: ask in a private chat"
                    .to_owned(),
            ));
        }
        let given: Arguments = serde_json::from_value(arguments)?;
        let content = given.file_content.filter(|text| !text.is_empty()).or(given.content);
        let secrets = &self.0.secrets;
        if content
            .iter()
            .chain(&given.new_string)
            .any(|text| secrets.holds_mask(text) || secrets.mask(text) != *text)
        {
            let problem =
                "nothing was changed: the text holds a secret, or its mask. Name the variable instead";
            return Err(ToolError::Denied(problem.to_owned()));
        }
        let (text, file) = (needed(&content, "content"), given.file_path.as_deref());
        let (edit, done) = match given.action {
            Action::Create => (Edit::Create { category: given.category.as_deref(), text: text? }, "Created"),
            Action::Edit => (Edit::Write { file, text: text? }, "Wrote"),
            Action::WriteFile => {
                (Edit::Write { file: Some(needed(&given.file_path, "file_path")?), text: text? }, "Wrote")
            }
            Action::Patch => {
                let (old, new) =
                    (needed(&given.old_string, "old_string")?, needed(&given.new_string, "new_string")?);
                (Edit::Patch { file, old, new, all: given.replace_all }, "Patched")
            }
            Action::RemoveFile => (Edit::RemoveFile(needed(&given.file_path, "file_path")?), "Removed"),
            Action::Delete => (Edit::Delete, "Deleted. A copy is in"),
        };
        match self.0.skills.edit(&given.name, &edit) {
            Ok(path) => Ok(format!("{done} {}", path.display())),
            Err(error) => Err(ToolError::Failed(format!("nothing was changed: {error}"))),
        }
    }
}

fn needed<'a>(value: &'a Option<String>, name: &str) -> Result<&'a str, ToolError> {
    value.as_deref().ok_or_else(|| ToolError::Failed(format!("this action needs `{name}`")))
}
