//! What a job does, when and for whom, and the checks that every change to it passes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::manage::refuse;
use super::{Asker, JobError, Jobs, Schedule};
use crate::domain::{Envelope, Role, Timestamp, Zone, text};
use crate::model::{Models, Selection};
use crate::sandbox::Access;
use crate::store::{JobId, StoredJob};

const LONGEST_PROMPT: usize = 20_000;
const LONGEST_LIST: usize = 20;
const LONGEST_VALUE: usize = 1000;
/// More than the minutes of an hour, after which a crontab line's gaps repeat.
const GAPS_CHECKED: usize = 100;
pub(super) const LOCAL: &str = "local";

pub(crate) type Job = StoredJob<Plan>;

/// With Hermes's names. Stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) name: String,
    pub(crate) creator: Envelope,
    pub(crate) schedule: Schedule,
    /// Without one, the job follows the setting `timezone`.
    pub(super) timezone: Option<String>,
    pub(super) repeat: Option<u32>,
    /// A comma list, with chats' names replaced by their ids. Home channels are looked up at each run.
    pub(crate) deliver: String,
    pub(super) prompt: String,
    /// The prompt is itself the message.
    pub(super) reminder: bool,
    pub(crate) skills: Vec<String>,
    pub(super) script: Option<String>,
    pub(super) no_agent: bool,
    pub(super) context_from: Vec<JobId>,
    pub(super) enabled_toolsets: Option<Vec<String>>,
    pub(super) workdir: Option<PathBuf>,
    pub(super) model: Option<String>,
    pub(super) provider: Option<String>,
    /// Only a job from Hermes has one, and it does not run until it is given a model.
    pub(super) base_url: Option<String>,
}

/// What someone wrote. `None` leaves a field alone, and an empty value clears one that is optional.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct Change {
    pub(crate) name: Option<String>,
    pub(crate) schedule: Option<String>,
    pub(crate) timezone: Option<String>,
    /// Below 1 is for ever.
    pub(crate) repeat: Option<i64>,
    pub(crate) deliver: Option<String>,
    pub(crate) prompt: Option<String>,
    pub(crate) reminder: Option<String>,
    pub(crate) skills: Option<Vec<String>>,
    pub(crate) script: Option<String>,
    pub(crate) no_agent: Option<bool>,
    pub(crate) context_from: Option<Vec<String>>,
    pub(crate) enabled_toolsets: Option<Vec<String>>,
    pub(crate) workdir: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) provider: Option<String>,
}

/// Models fill the fields that they do not need with "".
pub(super) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn set<T: From<String>>(field: &mut Option<T>, name: &str, written: &Option<String>) -> Result<(), JobError> {
    if written.as_ref().is_some_and(|text| text.chars().count() > LONGEST_VALUE) {
        return refuse(format!("{name} has at most {LONGEST_VALUE} characters"));
    }
    if written.is_some() {
        *field = given(written).map(|text| text.to_owned().into());
    }
    Ok(())
}

fn list(name: &str, written: &[String]) -> Result<Vec<String>, JobError> {
    let mut items: Vec<String> = Vec::new();
    for item in written.iter().flat_map(|items| items.split(',')).map(|item| text::one_line(item, 200)) {
        if !item.is_empty() && !items.contains(&item) {
            items.push(item);
        }
        if items.len() > LONGEST_LIST {
            return refuse(format!("{name} has at most {LONGEST_LIST} entries"));
        }
    }
    Ok(items)
}

impl Plan {
    pub(super) fn new(creator: Envelope, schedule: Schedule) -> Self {
        Self {
            name: String::new(),
            deliver: if creator.origin.is_some() { "origin" } else { LOCAL }.to_owned(),
            creator,
            schedule,
            timezone: None,
            repeat: None,
            prompt: String::new(),
            reminder: false,
            skills: Vec::new(),
            script: None,
            no_agent: false,
            context_from: Vec::new(),
            enabled_toolsets: None,
            workdir: None,
            model: None,
            provider: None,
            base_url: None,
        }
    }

    pub(super) fn most_runs(&self) -> Option<u32> {
        if self.schedule.is_once() { Some(1) } else { self.repeat }
    }
}

pub(super) fn zone_named(written: &str) -> Result<Zone, JobError> {
    written.parse().map_err(|error| JobError::Refused(format!("the time zone {error}")))
}

impl Jobs {
    pub(crate) fn zone_of(&self, plan: &Plan) -> Zone {
        plan.timezone.as_ref().and_then(|name| name.parse().ok()).unwrap_or(self.zone)
    }

    /// Whoever asks, the job gets no more than its creator may have.
    pub(super) fn apply(
        &self,
        plan: &mut Plan,
        change: &Change,
        asker: Asker,
        now: Timestamp,
    ) -> Result<(), JobError> {
        if change.timezone.is_some() {
            let zone = given(&change.timezone).map(zone_named).transpose()?;
            plan.timezone = zone.map(|zone| zone.name().to_owned());
        }
        if let Some(schedule) = given(&change.schedule) {
            plan.schedule = Schedule::parse(schedule, now, self.zone_of(plan))?;
        }
        if let Some(times) = change.repeat {
            plan.repeat = (times > 0).then(|| u32::try_from(times).unwrap_or(u32::MAX));
        }
        if let Some(deliver) = given(&change.deliver) {
            plan.deliver = self.pinned(deliver, &plan.creator)?;
        }
        let program = (plan.script.clone(), plan.workdir.clone());
        self.apply_task(plan, change)?;
        if plan.creator.speaker.role < Role::Owner {
            self.check_for_member(plan, now)?;
        }
        if plan.script.is_some()
            && plan.workdir.is_some()
            && program != (plan.script.clone(), plan.workdir.clone())
            && !matches!(asker, Asker::Shell)
        {
            // A script runs unconfined, and would obey what confined commands left in its folder.
            return refuse("a script gets a workdir only from the shell: use `petasos cron`".to_owned());
        }
        self.check_surroundings(plan, change)?;
        if let Some(name) = given(&change.name).or(plan.name.is_empty().then_some("")) {
            let derived = text::one_line(
                if plan.prompt.is_empty() { plan.script.as_deref().unwrap_or("job") } else { &plan.prompt },
                50,
            );
            plan.name = if name.is_empty() { derived } else { text::title(&self.bench.secrets.mask(name)) };
        }
        Ok(())
    }

    pub(super) fn apply_task(&self, plan: &mut Plan, change: &Change) -> Result<(), JobError> {
        if let Some(words) = given(&change.reminder).or(given(&change.prompt)) {
            if words.chars().count() > LONGEST_PROMPT {
                return refuse(format!(
                    "a prompt has at most {LONGEST_PROMPT} characters: put the rest in a file"
                ));
            }
            plan.prompt = self.bench.secrets.mask(words).into_owned();
            plan.reminder = given(&change.reminder).is_some();
        }
        set(&mut plan.script, "script", &change.script)?;
        set(&mut plan.workdir, "workdir", &change.workdir)?;
        set(&mut plan.model, "model", &change.model)?;
        set(&mut plan.provider, "provider", &change.provider)?;
        plan.base_url.take_if(|_| change.model.is_some() || change.provider.is_some());
        // A reminder needs no agent, and a model may well say so.
        plan.no_agent = change.no_agent.unwrap_or(plan.no_agent) && !plan.reminder;
        if let Some(skills) = &change.skills {
            plan.skills = list("skills", skills)?;
        }
        if let Some(toolsets) = &change.enabled_toolsets {
            plan.enabled_toolsets =
                Some(list("enabled_toolsets", toolsets)?).filter(|names| !names.is_empty());
        }
        if let Some(others) = &change.context_from {
            let source = |name: &String| match self.find(Asker::Chat(&plan.creator), name)? {
                other if other.plan.creator.scope == plan.creator.scope => Ok(other.id),
                other => refuse(format!(
                    "the job {} belongs to another chat, so its output is not for this one",
                    other.id
                )),
            };
            plan.context_from = list("context_from", others)?.iter().map(source).collect::<Result<_, _>>()?;
        }
        let problem = match (&plan.script, plan.reminder) {
            (None, _) if plan.no_agent => {
                "no_agent sends a script's output, so it needs a script. For fixed words, give a reminder"
            }
            (None, _) if plan.prompt.is_empty() && plan.skills.is_empty() => {
                "the job has nothing to do: give a prompt, a reminder or a script"
            }
            (Some(_), true) => "a reminder is sent as it is, so it takes no script",
            _ => return Ok(()),
        };
        refuse(problem.to_owned())
    }

    pub(super) fn check_for_member(&self, plan: &Plan, now: Timestamp) -> Result<(), JobError> {
        let for_owners = [
            ("a script", plan.script.is_some()),
            ("a workdir", plan.workdir.is_some()),
            ("a model of its own", plan.model.is_some() || plan.provider.is_some()),
        ];
        if let Some((what, _)) = for_owners.iter().find(|(_, used)| *used) {
            return refuse(format!("only an owner's job can have {what}"));
        }
        let times: Vec<Timestamp> =
            plan.schedule.times_after(now, self.zone_of(plan)).take(GAPS_CHECKED).collect();
        let least = self.settings.least_gap_for_member;
        if times.windows(2).any(|pair| pair[1] - pair[0] < least) {
            return refuse(format!(
                "a member's job runs at most every {} minutes (cron.member_min_interval_minutes)",
                least.num_minutes()
            ));
        }
        Ok(())
    }

    /// Finds now what would otherwise fail at night. What the change leaves alone is not held against it.
    fn check_surroundings(&self, plan: &mut Plan, change: &Change) -> Result<(), JobError> {
        if let Some(script) = given(&change.script) {
            self.script_path(script).map_err(JobError::Refused)?;
        }
        if let Some(written) = given(&change.workdir) {
            let folder = crate::config::expand_tilde(written.as_ref())
                .filter(|path| path.is_absolute() && path.is_dir());
            let Some(folder) = folder else {
                return refuse(format!("the workdir {written} is not the full path of a folder"));
            };
            if !plan.no_agent {
                let granted = self
                    .bench
                    .sandbox
                    .space(&plan.creator)
                    .and_then(|space| space.locate(&folder, Access::List));
                granted.map_err(|denial| JobError::Refused(denial.to_string()))?;
            }
            plan.workdir = Some(folder);
        }
        if given(&change.model).or(given(&change.provider)).is_some()
            && let Err(problem) = Models::from_config(&self.config)
                .select(&Selection::of(plan.provider.clone(), plan.model.clone()))
        {
            return refuse(problem.to_string());
        }
        let names = plan.enabled_toolsets.as_ref().filter(|_| change.enabled_toolsets.is_some());
        match names.zip(self.registry.get().and_then(std::sync::Weak::upgrade)) {
            Some((names, registry)) => registry.check_toolsets(names).map(drop).map_err(JobError::Refused),
            None => Ok(()),
        }
    }

    /// Other people can rename chats, so a name is looked up only once.
    pub(super) fn pinned(&self, deliver: &str, creator: &Envelope) -> Result<String, JobError> {
        let mut entries = Vec::new();
        for entry in list("deliver", &[deliver.to_owned()])?
            .into_iter()
            .filter(|entry| !entry.eq_ignore_ascii_case(LOCAL))
        {
            let targets = self.host.resolve(&entry, creator)?.map_err(JobError::Refused)?;
            match entry.contains(':') || entry.starts_with('#') {
                true => entries.extend(targets.iter().map(|target| target.address.to_string())),
                false => entries.push(entry.to_lowercase()),
            }
        }
        Ok(if entries.is_empty() { LOCAL.to_owned() } else { entries.join(",") })
    }
}
