//! Messages, edits, reactions and read-back.

use std::collections::HashMap;

use petasos_adapter::http::Answer;
use petasos_adapter::{Address, Button, Cache, MessageId, Outgoing, SendError, Signal, Stage};
use slack_morphism::prelude::*;

use crate::api::{Api, Failure};
use crate::history::{Message, Pages, ts};
use crate::render::render;

const MAX_LABEL: usize = 75;
const MAX_BUTTONS_IN_ROW: usize = 25;
/// A channel is read from its end, but a thread only forwards.
const CHANNEL_PAGES: usize = 3;
const THREAD_PAGES: usize = 20;
/// How far Slack's clock may be behind ours.
const CLOCK_SKEW_MILLIS: i64 = 5 * 60 * 1000;
const WORKING: &str = "eyes";

/// The reaction that each message last got.
pub(crate) type Marks = Cache<&'static str>;

pub(crate) async fn message(api: &Api, to: &Address, part: &Outgoing) -> Result<MessageId, SendError> {
    let route = api.route(to.chat.as_str()).await?;
    let nonce = HashMap::from([("nonce".to_owned(), part.nonce.clone())]);
    let metadata = SlackMessageMetadata::new("petasos_part".to_owned()).with_event_payload(nonce);
    let request =
        SlackApiChatPostMessageRequest::new(route.channel.into(), content(api, part).with_metadata(metadata))
            .opt_thread_ts(to.thread.as_ref().map(|thread| thread.as_str().into()))
            // A preview makes Slack fetch whatever address the model wrote.
            .with_unfurl_links(false)
            .with_unfurl_media(false);
    Ok(MessageId::new(api.post(route.bot, "chat.postMessage", &request).await?.text("/ts")?))
}

pub(crate) async fn edit(
    api: &Api,
    to: &Address,
    message: &MessageId,
    part: &Outgoing,
) -> Result<(), SendError> {
    let route = api.route(to.chat.as_str()).await?;
    let request =
        SlackApiChatUpdateRequest::new(route.channel.into(), content(api, part), message.as_str().into())
            .with_parse("none".to_owned());
    api.post(route.bot, "chat.update", &request).await?;
    Ok(())
}

fn content(api: &Api, part: &Outgoing) -> SlackMessageContent {
    let rendered = render(&part.markdown, api.config.mass_pings);
    let text = (!rendered.rich.is_empty()).then(|| SlackRichTextBlock::new(rendered.rich).into());
    let rows = part.buttons.iter().flat_map(|row| row.chunks(MAX_BUTTONS_IN_ROW));
    let rows = rows.map(|row| SlackActionsBlock::new(row.iter().enumerate().map(button).collect()).into());
    SlackMessageContent::new().with_text(rendered.plain).with_blocks(text.into_iter().chain(rows).collect())
}

fn button((index, button): (usize, &Button)) -> SlackActionBlockElement {
    let label: String = button.label.chars().take(MAX_LABEL).collect();
    let element = SlackBlockButtonElement::new(label.into()).with_action_id(format!("button_{index}").into());
    element.with_value(button.data.clone()).into()
}

pub(crate) async fn signal(api: &Api, marks: &Marks, to: &Address, signal: &Signal) -> Result<(), SendError> {
    let (message, mark) = match signal {
        Signal::Typing => return Ok(()),
        Signal::Delete(message) => {
            let route = api.route(to.chat.as_str()).await?;
            let request = SlackApiChatDeleteRequest::new(route.channel.into(), message.as_str().into());
            return settled(api.post(route.bot, "chat.delete", &request).await, "message_not_found");
        }
        Signal::Seen(message) | Signal::Stage(message, Stage::Working) => (message, WORKING),
        Signal::Stage(message, Stage::Done) => (message, "white_check_mark"),
        Signal::Stage(message, Stage::Failed) => (message, "x"),
    };
    if message.as_str().is_empty() || !api.config.reactions {
        return Err(SendError::Refused("a reaction cannot be shown here".to_owned()));
    }
    match react(api, marks, to, message.as_str(), mark).await {
        // Each method has its own limit, so this one must not hold back the chat's replies.
        Err(error @ SendError::RateLimited(_)) => Err(SendError::NotSent(error.to_string())),
        outcome => outcome,
    }
}

async fn react(
    api: &Api,
    marks: &Marks,
    to: &Address,
    ts: &str,
    mark: &'static str,
) -> Result<(), SendError> {
    let (route, key) = (api.route(to.chat.as_str()).await?, format!("{}:{ts}", to.chat));
    let request = SlackApiReactionsAddRequest::new(route.channel.clone().into(), mark.into(), ts.into());
    settled(api.post(route.bot, "reactions.add", &request).await, "already_reacted")?;
    // After a restart, the only mark that can be waiting for its end is this one.
    let earlier = marks.get(&key).unwrap_or(WORKING);
    marks.put(&key, mark);
    if earlier == mark {
        return Ok(());
    }
    let request = SlackApiReactionsRemoveRequest::new(earlier.into())
        .with_channel(route.channel.into())
        .with_timestamp(ts.into());
    settled(api.post(route.bot, "reactions.remove", &request).await, "no_reaction")
}

fn settled(outcome: Result<Answer, Failure>, already_so: &str) -> Result<(), SendError> {
    match outcome {
        Err(failure) if failure.code != already_so => Err(failure.into()),
        _ => Ok(()),
    }
}

pub(crate) async fn find(api: &Api, to: &Address, part: &Outgoing) -> Result<Option<MessageId>, SendError> {
    let (route, nonce) = (api.route(to.chat.as_str()).await?, part.nonce.as_str());
    let mut pages = Pages::new(&route, to.thread.as_ref().map(|thread| thread.as_str()));
    let earliest = u64::try_from(part.queued_at - CLOCK_SKEW_MILLIS).unwrap_or(0);
    pages.oldest = to.thread.is_some().then(|| ts(earliest * 1000));
    let is_it = |message: &Message| {
        message.metadata["event_payload"]["nonce"] == nonce
            || message.blocks.iter().flatten().any(|block| block.block_id.as_deref() == Some(nonce))
    };
    for _ in 0..if to.thread.is_some() { THREAD_PAGES } else { CHANNEL_PAGES } {
        let page = match pages.next(api).await {
            // Where the bot may write but not read, a repeat is better than a loss.
            Err(Failure { error: SendError::Refused(_), .. }) => break,
            page => page?,
        };
        let found = page.into_iter().find(is_it).map(|message| MessageId::new(message.ts));
        if found.is_some() || !pages.has_more() {
            return Ok(found);
        }
    }
    Ok(None)
}
