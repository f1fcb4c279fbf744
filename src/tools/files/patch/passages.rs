//! What a call of `patch` asks to change, for showing. Reads no file.

use serde::Deserialize;
use serde_json::Value;

use super::Arguments;
use super::edit::{Hunk, Step};
use super::v4a::{self, Operation};

pub(crate) struct Passage {
    /// As the model wrote it.
    pub(crate) path: String,
    /// `None` for a new file.
    pub(crate) old: Option<String>,
    /// `None` for a file that is moved or deleted.
    pub(crate) new: Option<String>,
}

/// Empty for arguments that the tool would refuse.
pub(crate) fn passages(arguments: &Value) -> Vec<Passage> {
    let Ok(arguments) = Arguments::deserialize(arguments) else { return Vec::new() };
    if !arguments.is_v4a() {
        let Arguments { path, old_string: old, new_string: new, .. } = arguments;
        return Vec::from_iter(path.map(|path| Passage { path, old, new }));
    }
    let passage = |path: &str, old, new| Passage { path: path.to_owned(), old, new };
    let operations = v4a::parse(&arguments.patch).unwrap_or_default().into_iter();
    let each = operations.flat_map(|operation| match operation {
        Operation::Add { path, content } => vec![passage(path, None, Some(content))],
        Operation::Delete { path } | Operation::Move { to: path, .. } => vec![passage(path, None, None)],
        Operation::Update { path, hunks } => {
            let sides = |hunk| passage(path, Some(side(hunk, Step::old)), Some(side(hunk, new_line)));
            hunks.iter().map(sides).collect()
        }
    });
    each.collect()
}

fn side<'p>(hunk: &Hunk<'p>, pick: fn(Step<'p>) -> Option<&'p str>) -> String {
    hunk.steps.iter().filter_map(|step| pick(*step)).flat_map(|line| [line, "\n"]).collect()
}

fn new_line(step: Step<'_>) -> Option<&str> {
    match step {
        Step::Keep(line) | Step::Add(line) => Some(line),
        Step::Remove(_) => None,
    }
}
