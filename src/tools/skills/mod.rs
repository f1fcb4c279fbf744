//! `skills_list`, `skill_view` and `/reload-skills`, and the index that an offer of them earns.

mod manage;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Bench, Kit, Offer, Registry};
use crate::domain::{
    Command, Envelope, Footprint, Outcome, Role, Timing, Tool, ToolContext, ToolError, ToolSpec, text,
};
use crate::knowledge::skills::{Means, Skill, Skills, is_keeper, slug};

pub(crate) const MANAGE: &str = "skill_manage";
const VIEW: &str = "skill_view";
const TOOLSET: &str = "skills";
const MOST_LISTED: usize = 120;
const MOST_PROBLEMS: usize = 20;

pub(super) fn register(kit: &mut Kit, bench: &Bench) {
    let skills = bench.skills.clone();
    kit.tools.push(Arc::new(List(skills.clone())));
    kit.tools.push(Arc::new(View(skills.clone())));
    kit.tools.push(Arc::new(manage::Manage(bench.clone())));
    let reload = Command::new("reload-skills", "Read the skills again", move |call| {
        let catalogue = skills.reload();
        let mut lines =
            vec![format!("{} skill(s) can be used here.", skills.usable(&catalogue, call.envelope).count())];
        let shadowed = skills.usable(&catalogue, call.envelope).map(|skill| slug(&skill.manifest.name));
        let shadowed = shadowed
            .filter(|name| call.table.iter().any(|command| command.answers_to(name)))
            .map(|name| format!("/{name} is another command, so ask for that skill in words"));
        let problems: Vec<String> =
            catalogue.broken.iter().map(ToString::to_string).chain(shadowed).collect();
        lines.extend(
            problems.iter().take(MOST_PROBLEMS).map(|problem| format!("- {}", text::literal(problem))),
        );
        if problems.len() > MOST_PROBLEMS {
            lines.push(format!("- and {} more; see `petasos doctor`", problems.len() - MOST_PROBLEMS));
        }
        Ok(Outcome::Say(lines.join("\n")))
    });
    kit.commands.push(reload.timing(Timing::AtOnce));
}

impl Registry {
    pub(crate) fn skills(&self) -> &Arc<Skills> {
        &self.bench.skills
    }

    pub(crate) fn skill_index(&self, offer: &Offer, envelope: &Envelope) -> String {
        if !offer.has(VIEW) {
            return String::new();
        }
        self.skills().index(envelope, &|means| match means {
            Means::Tool(name) => self.find(name, offer).is_some(),
            Means::Toolset(name) => offer.has_toolset(name),
        })
    }

    pub(crate) fn can_save_skills(&self, offer: &Offer, envelope: &Envelope) -> bool {
        offer.has(MANAGE) && is_keeper(envelope)
    }
}

struct List(Arc<Skills>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    category: String,
    query: String,
}

impl Tool for List {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "skills_list".to_owned(),
            description: "List skills.".to_owned(),
            parameters: json!({"type": "object", "properties": {
                "category": {"type": "string"},
                "query": {"type": "string"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        TOOLSET
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let Filter { category, query } = serde_json::from_value(arguments)?;
        let (catalogue, category, query) = (self.0.current(), slug(&category), query.to_lowercase());
        let wanted = |Skill { manifest, category: own, .. }: &&Skill| {
            let words =
                format!("{own} {} {} {}", manifest.name, manifest.description, manifest.tags.join(" "));
            slug(own).starts_with(&category)
                && query.split_whitespace().all(|it| words.to_lowercase().contains(it))
        };
        let found: Vec<&Skill> = self.0.usable(&catalogue, &context.envelope).filter(wanted).collect();
        let line = |skill: &&Skill| {
            let category =
                if skill.category.is_empty() { String::new() } else { format!(" ({})", skill.category) };
            let needs = self.0.lacks(skill).map(|lacking| format!(" [needs {lacking}]")).unwrap_or_default();
            format!(
                "{}{category}: {}{needs}",
                skill.manifest.name,
                text::shorten(&skill.manifest.description, 200)
            )
        };
        let mut lines: Vec<String> = found.iter().take(MOST_LISTED).map(line).collect();
        match found.len() {
            0 => lines.push("No skill matches.".to_owned()),
            1..=MOST_LISTED => {}
            count => lines.push(format!("[{} more; give a category or query]", count - MOST_LISTED)),
        }
        if is_keeper(&context.envelope) {
            lines.extend(catalogue.broken.iter().take(MOST_PROBLEMS).map(|broken| format!("[{broken}]")));
        }
        Ok(lines.join("\n"))
    }
}

struct View(Arc<Skills>);

#[derive(Deserialize)]
struct Wanted {
    name: String,
    #[serde(default)]
    file_path: String,
}

impl Tool for View {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: VIEW.to_owned(),
            description: "Read a skill, or one of its files as saved.".to_owned(),
            parameters: json!({"type": "object", "required": ["name"], "properties": {
                "name": {"type": "string"},
                "file_path": {"type": "string"},
            }}),
        }
    }

    fn toolset(&self) -> &str {
        TOOLSET
    }

    fn least_role(&self) -> Role {
        Role::Member
    }

    fn footprint(&self, _arguments: &Value, _context: &ToolContext) -> Footprint {
        Footprint::Path(self.0.installed.clone())
    }

    fn run(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let Wanted { name, file_path } = serde_json::from_value(arguments)?;
        let failed = |why| ToolError::Failed(format!("cannot read that skill: {why}"));
        let skill = self.0.find(&name, &context.envelope).map_err(failed)?;
        if file_path.trim().is_empty() {
            return self.0.instructions(&skill, Some(&context.session)).map_err(failed);
        }
        let read = if is_keeper(&context.envelope) { Skill::read } else { Skill::read_shared };
        read(&skill, &file_path).map_err(|why| {
            let files = [vec!["SKILL.md".to_owned()], skill.files()].concat().join(", ");
            ToolError::Failed(format!("cannot read that file: {why}. The skill has {files}"))
        })
    }
}
