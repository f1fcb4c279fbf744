//! Files between a chat and a workspace, in both directions. Every copy streams.

mod aloud;
#[cfg(test)]
mod fuzz;
mod gallery;
mod incoming;
mod outgoing;
mod spool;
mod tags;
mod visitors;
mod voice;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use aloud::Aloud;
pub(super) use aloud::Speaking;
pub(super) use gallery::{gallery_of, is_own_copy};
pub(super) use outgoing::attach_paths;
pub(crate) use outgoing::{Opener, attach};
pub(crate) use spool::Spool;

use super::Gateway;
use crate::config::Config;
use crate::store::StoreError;
use crate::tools::Bench;
use gallery::Gallery;
use voice::Transcriber;

/// A younger file may be about to be named in the store, by this process or another.
const STRAY_AFTER: Duration = Duration::from_secs(3600);

pub(crate) struct Media {
    pub(super) spool: Spool,
    pub(super) echoes_transcripts: bool,
    aloud: Aloud,
    bench: Bench,
    gallery: Gallery,
    transcriber: Transcriber,
    /// For the attachments in one scope's workspace, in bytes.
    scope_capacity: u64,
}

impl Media {
    pub(crate) fn from_config(config: &Config, bench: &Bench, aloud: Aloud) -> Self {
        Self {
            spool: Spool::new(config.home()),
            echoes_transcripts: config
                .first(&["stt.echo_transcripts", "stt_echo_transcripts"])
                .unwrap_or(true),
            aloud,
            bench: bench.clone(),
            gallery: Gallery::new(config.home()),
            transcriber: Transcriber::from_config(config),
            scope_capacity: config.bounded("gateway.max_attachments_mb", 0..=100_000_000).unwrap_or(2000)
                * 1_000_000,
        }
    }

    /// Removes what a crash or a deleted conversation left behind.
    fn sweep(&self) -> Result<(), StoreError> {
        let is_old = |time: std::time::SystemTime| time.elapsed().is_ok_and(|age| age > STRAY_AFTER);
        let files = self.spool.files().chain(self.gallery.files());
        let old: Vec<_> =
            files.filter(|path| path.metadata().and_then(|file| file.modified()).is_ok_and(is_old)).collect();
        if old.is_empty() {
            return Ok(());
        }
        // By name, since a home can be reached by more than one path.
        let in_use = self.bench.store.files_in_use()?;
        let in_use: HashSet<_> = in_use.iter().map(|path| path.file_name()).collect();
        for stray in old.iter().filter(|path| !in_use.contains(&path.file_name())) {
            std::fs::remove_file(stray).or_else(|_| std::fs::remove_dir_all(stray)).ok();
        }
        Ok(())
    }
}

impl Gateway {
    pub(super) async fn sweep_media(self: Arc<Self>) {
        loop {
            let gateway = self.clone();
            self.persistently(move |_| gateway.media.sweep()).await;
            tokio::time::sleep(STRAY_AFTER).await;
        }
    }
}

fn megabytes(bytes: u64) -> String {
    format!("{} MB", (bytes as f64 / 1e5).round() / 10.0)
}
