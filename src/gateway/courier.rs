//! Messages that nobody asked for: posting them, following them, and delivering them without a daemon.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use petasos_adapter::Address;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::lock::DeliveryLock;
use super::media::{self, Opener, Spool};
use super::{Directory, GRACE, Gateway, control};
use crate::config::{Home, Secrets};
use crate::domain::{Parcel, ParcelId, Target};
use crate::store::{ChatKey, Progress, Store, StoreError};

pub(super) const LOOK_EVERY: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub(crate) struct Courier {
    pub(crate) directory: Directory,
    pub(crate) home: Home,
    pub(crate) secrets: Secrets,
}

pub(crate) struct Draft<'a> {
    pub(crate) markdown: &'a str,
    /// Whether `MEDIA:` tags in the text are followed.
    pub(crate) has_tags: bool,
    pub(crate) files: &'a [String],
    pub(crate) open: Opener<'a>,
}

#[derive(Clone, Debug)]
pub(crate) struct Receipt {
    pub(crate) to: Address,
    pub(crate) progress: Progress,
    pub(crate) file_bytes: u64,
    id: ParcelId,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PostError {
    #[error("the message is empty")]
    Empty,
    #[error("nothing was sent. {}", .0.join(" "))]
    Files(Vec<String>),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Courier {
    /// Posts to all targets or to none, and tells a running gateway.
    pub(crate) fn post(&self, targets: &[Target], draft: &Draft) -> Result<Vec<Receipt>, PostError> {
        let (spool, mut parcels) = (Spool::new(&self.home), Vec::new());
        let packed = targets.iter().try_for_each(|target| {
            let mut parcel = Parcel::new(target.address.clone(), target.scope.clone(), draft.markdown);
            let outcome = self.pack(&mut parcel, draft, &spool);
            parcels.push(parcel);
            outcome
        });
        let ids = packed
            .and_then(|()| Ok(self.directory.store.post_unprompted(&parcels)?))
            .inspect_err(|_| parcels.iter().for_each(|parcel| spool.release(&parcel.files)))?;
        let receipts = parcels.into_iter().zip(ids).map(|(parcel, id)| Receipt {
            file_bytes: parcel.files.iter().filter_map(|file| Some(file.path.metadata().ok()?.len())).sum(),
            to: parcel.to,
            progress: Progress::default(),
            id,
        });
        let receipts = receipts.collect();
        control::wake(&self.home);
        Ok(receipts)
    }

    fn pack(&self, parcel: &mut Parcel, draft: &Draft, spool: &Spool) -> Result<(), PostError> {
        let link = self.directory.links.iter().find(|link| link.platform == parcel.to.platform);
        let limit = link.map_or(0, |link| link.adapter.capabilities().max_upload);
        let mut problems = media::attach_paths(parcel, draft.files, spool, limit, draft.open);
        if draft.has_tags {
            problems.extend(media::attach(parcel, spool, limit, draft.open));
        }
        parcel.markdown = self.secrets.mask(&parcel.markdown).into_owned();
        match parcel.markdown.trim().is_empty() && parcel.files.is_empty() {
            _ if !problems.is_empty() => Err(PostError::Files(problems)),
            true => Err(PostError::Empty),
            false => Ok(()),
        }
    }
}

/// Brings the receipts up to date, and says whether each parcel has ended.
pub(super) fn follow(store: &Store, receipts: &mut [Receipt]) -> Result<bool, StoreError> {
    for receipt in receipts.iter_mut() {
        receipt.progress = store.progress(receipt.id)?;
    }
    Ok(receipts.iter().all(|receipt| receipt.progress.has_ended()))
}

impl Gateway {
    /// Waits for the parcels to end, for at most `patience` or until `interrupted`. While no other
    /// process delivers, this one does, and receives nothing. For a process that has no other work.
    pub(crate) async fn see_off(
        self: Arc<Self>,
        lock: &DeliveryLock,
        receipts: &mut [Receipt],
        patience: Duration,
        interrupted: CancellationToken,
    ) -> Result<(), StoreError> {
        let Some(last) = receipts.last() else { return Ok(()) };
        // Later parcels are left to their own senders, so that our exit cuts none of them short.
        self.last_parcel.get_or_init(|| last.id);
        let deadline = Instant::now() + patience;
        let mut delivering = false;
        while !self.follow(receipts).await? && Instant::now() < deadline && !interrupted.is_cancelled() {
            if self.shutdown.is_cancelled() {
                // A gateway has taken over, as soon as the send that was on its way has ended.
                if self.tasks.is_empty() {
                    lock.release();
                }
            } else if delivering && lock.is_wanted() {
                self.shutdown.cancel();
            } else if delivering && self.tasks.len() <= self.locked_out(receipts) {
                break;
            } else if !delivering && lock.try_take() {
                delivering = true;
                self.store.call(Store::doubt_begun_sends).await?;
                receipts.iter().for_each(|receipt| self.wake_chat(ChatKey::from(&receipt.to)));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        self.shutdown.cancel();
        self.tasks.close();
        tokio::time::timeout(GRACE, self.tasks.wait()).await.ok();
        self.follow(receipts).await.map(drop)
    }

    async fn follow(&self, receipts: &mut [Receipt]) -> Result<bool, StoreError> {
        let mut copy = receipts.to_vec();
        let (have_ended, copy) = self.store.call(move |store| Ok((follow(store, &mut copy)?, copy))).await?;
        receipts.clone_from_slice(&copy);
        Ok(have_ended)
    }

    /// How many lanes wait for credentials to work again, which only a daemon would notice.
    fn locked_out(&self, receipts: &[Receipt]) -> usize {
        let chats: HashSet<ChatKey> = receipts.iter().map(|receipt| ChatKey::from(&receipt.to)).collect();
        let is_rejected = |chat: &ChatKey| self.link(&chat.platform).is_some_and(|link| link.is_rejected());
        chats.iter().filter(|chat| is_rejected(chat) && self.chat_lanes.is_working(chat)).count()
    }
}
