//! `petasos model`.

use clap::Args;

use super::{Failure, assembly, output, runtime};
use crate::config::{Config, Home};
use crate::model::{Models, NoModel, Selection};
use crate::sandbox::start_agent;

#[derive(Args)]
pub(super) struct Command {
    /// Make this the default. Without it, the provider's models are listed
    #[arg(value_name = "[PROVIDER:]NAME")]
    name: Option<String>,
    /// Another provider than the one in use
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let models = Models::from_config(&Config::load(home)?).with_starter(start_agent);
        let name = self.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let wanted = models.wanted(self.provider.as_deref(), name);
        let unusable = |problem: NoModel| Failure::NotConfigured(problem.to_string());
        let any = Selection::of(None, Some("any".to_owned())).over(&wanted);
        let any = models.select(&any).map_err(unusable)?;
        let fetched = runtime::until_interrupted(async { Ok(any.neighbours().await) })?;
        if wanted.name.is_none() {
            if let Ok(main) = models.main() {
                output::note(format_args!(
                    "The default is {}. `petasos model NAME` changes it.",
                    main.describe()
                ));
            }
            let names = fetched.map_err(|error| Failure::Other(error.to_string()))?;
            return names.iter().try_for_each(output::line);
        }
        let model = models.select(&wanted).map_err(unusable)?;
        models.change_to(&wanted).map_err(unusable)?.save(home, assembly::readers)?;
        match fetched {
            Ok(names) if names.is_empty() || names.iter().any(|name| name == model.name()) => {}
            Ok(names) => {
                let hint = model.likely_meant(&names).map(|meant| format!("; did you mean {meant}?"));
                output::note(format_args!(
                    "warning: the provider does not list that name{}",
                    hint.unwrap_or_default()
                ));
            }
            Err(error) => output::note(format_args!("warning: the name could not be checked. {error}")),
        }
        output::line(format_args!(
            "The default is now {}. A running gateway needs `petasos gateway reload`.",
            model.describe()
        ))
    }
}
