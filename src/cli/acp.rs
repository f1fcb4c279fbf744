//! `petasos acp`.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use futures_util::future::join_all;
use tracing::level_filters::LevelFilter;

use super::assembly::Assembly;
use super::local::Local;
use super::{Failure, runtime};
use crate::config::Home;
use crate::domain::Envelope;
use crate::serve::acp::{self, MOST_FOLDERS, Workplace};

pub(super) fn run(home: &Home) -> Result<(), Failure> {
    // Bad settings are told at the first session: an editor shows that error, and hides our stderr.
    if let Ok(mut assembly) = Assembly::load(home) {
        assembly.logging.level = assembly.logging.level.min(LevelFilter::WARN);
        assembly.logging.start();
    }
    let (home, (keep, opened)) = (home.clone(), mpsc::sync_channel(MOST_FOLDERS));
    let open = move |folder| {
        let (workplace, local) = workplace(&home, folder).map_err(|failure| failure.to_string())?;
        keep.send(local).ok();
        Ok(workplace)
    };
    runtime::run(MOST_FOLDERS as u32, async |signalled| {
        acp::serve(Arc::new(open), signalled).await;
        join_all(opened.try_iter().map(|local: Local| async move { local.close().await })).await;
        Ok(())
    })
}

fn workplace(home: &Home, folder: PathBuf) -> Result<(Workplace, Local), Failure> {
    let assembly = Assembly::load_in(home, Some(folder.clone()))?;
    assembly.need_model()?;
    // The sandbox falls back to its usual workspace, and the editor would not know.
    let space = assembly.sandbox.space(&Envelope::terminal());
    if space.map_err(|error| Failure::Other(error.to_string()))?.workspace() != folder.as_path() {
        return Err(Failure::Other(format!(
            "{} is part of the agent's home, with its keys: open another folder",
            folder.display()
        )));
    }
    let (store, secrets) = (assembly.store().clone(), assembly.conversations.workshop.secrets.clone());
    let commands = acp::menu(&assembly.conversations.commands);
    let local = assembly.into_local_gateway();
    Ok((Workplace { folder, gateway: Arc::clone(&*local), commands, store, secrets }, local))
}
