//! Live posts that wait, unacknowledged, while the history of their channel cannot be read.
//!
//! Otherwise they would be answered ahead of what was missed there. If the connection ends
//! meanwhile, the next one finds them in history.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use petasos_adapter::NotStored;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::history::Message;
use crate::names::PATIENCE;
use crate::team::Team;

/// Past either of these, a post goes ahead.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MAX_POSTS: usize = 1000;
const BETWEEN_TRIES: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Held {
    posts: Mutex<VecDeque<Arc<Post>>>,
    added: Notify,
}

struct Post {
    channel: String,
    message: Message,
    edit: Option<String>,
    deadline: Instant,
}

impl Team<'_> {
    /// `false` if the post has to wait.
    pub async fn take_live(
        &self,
        channel: &str,
        message: Message,
        edit: Option<&str>,
    ) -> Result<bool, NotStored> {
        // A mention comes as two events, and Slack repeats what is not acknowledged.
        let is_same = |post: &Arc<Post>| {
            post.channel == channel && post.message.ts == message.ts && post.edit.as_deref() == edit
        };
        if self.held.posts.lock().iter().any(is_same) {
            return Ok(false);
        }
        let in_line = self.held.posts.lock().iter().any(|post| post.channel == channel);
        let waits = !self.is_ours(&message)
            && (in_line || !self.catch_up_now(channel, &message.ts, PATIENCE).await?);
        let (channel, edit) = (channel.to_owned(), edit.map(str::to_owned));
        let post = Post { channel, message, edit, deadline: Instant::now() + LONGEST_WAIT };
        if waits && self.held.posts.lock().len() < MAX_POSTS {
            self.held.posts.lock().push_back(Arc::new(post));
            self.held.added.notify_one();
            return Ok(false);
        }
        self.pass_on(&post).await.map(|()| true)
    }

    pub async fn release_held(&self) -> Result<Infallible, NotStored> {
        loop {
            // It stays in line until it is stored, so that none overtakes it.
            let Some(post) = self.held.posts.lock().front().cloned() else {
                self.held.added.notified().await;
                continue;
            };
            while let Some(patience) = post.deadline.checked_duration_since(Instant::now())
                && !self.catch_up_now(&post.channel, &post.message.ts, patience).await?
            {
                sleep(BETWEEN_TRIES).await;
            }
            self.pass_on(&post).await?;
            self.held.posts.lock().pop_front();
        }
    }

    async fn pass_on(&self, post: &Post) -> Result<(), NotStored> {
        if self.hand_over(&post.channel, &post.message, post.edit.as_deref()).await? {
            self.save().await?;
        }
        Ok(())
    }
}
