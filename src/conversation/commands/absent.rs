//! Hermes's slash commands that we lack. They are answered, so that the model does not play along with one.

/// Each row is some names, and what to do instead.
const ABSENT: &[(&str, &str)] = &[
    ("goal subgoal", "Give the task as a message, or with /background."),
    ("learn", "Ask me to save it as a skill."),
    ("blueprint bp suggestions suggest", "/cron manages scheduled jobs."),
    ("bundles curator", "/skills manages skills."),
    ("platform platforms gateway", "/status shows the platforms."),
    ("debug", "`petasos doctor` says what is wrong."),
    ("profile", "`petasos profile` shows the profiles."),
    ("update", "Install the new binary, then send /restart."),
    ("snapshot", "`petasos backup` saves the home."),
    ("save", "`petasos sessions export` writes conversations to a file."),
    (
        "codex-runtime compose footer generate-pet handoff hatch indicator journey kanban learning memory-graph \
         moa pet prompt redraw sb statusbar subscription timestamps topic topup ts upgrade",
        "/commands lists what I do.",
    ),
];

/// What to tell someone who sends this command, if it is one of them.
pub(crate) fn absence(name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase().replace('_', "-");
    let (_, instead) = ABSENT.iter().find(|(names, _)| names.split(' ').any(|absent| absent == name))?;
    Some(format!("Hermes's /{name} is not supported. {instead}"))
}
