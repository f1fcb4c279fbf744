//! Discord's messages as the core's events.

use petasos_adapter::{
    Address, ChatId, ChatKind, Content, EventKey, Inbound, MessageId, Platform, Post, Quote, Sender,
    ThreadId, UserId,
};
use serenity::all::{self as discord, ChannelType, Embed, Message, RoleId, StickerItem, User};

use super::events::Channel;
use crate::{CONNECTOR, files, snowflake};

/// The two ways to mention us.
#[derive(Clone, Copy)]
pub(super) struct Me {
    pub user: discord::UserId,
    pub role: Option<RoleId>,
}

pub(super) fn place(channel: &Channel) -> (ChatKind, Address) {
    let (chat_kind, chat, thread) = match (channel.kind, channel.parent_id) {
        (ChannelType::Private, _) => (ChatKind::Dm, channel.id, None),
        (ChannelType::PrivateThread, Some(parent)) => {
            (ChatKind::PrivateThread, parent, Some(ThreadId::new(channel.id)))
        }
        (ChannelType::PublicThread | ChannelType::NewsThread, Some(parent)) => {
            (ChatKind::Thread, parent, Some(ThreadId::new(channel.id)))
        }
        _ => (ChatKind::Group, channel.id, None),
    };
    (chat_kind, Address { platform: Platform::new(CONNECTOR.name), chat: ChatId::new(chat), thread })
}

/// `id` is the message's or the interaction's.
pub(super) fn event(id: u64, channel: &Channel, sender: Sender, content: Content) -> Inbound {
    let (chat_kind, address) = place(channel);
    Inbound {
        key: EventKey::new(id),
        address,
        chat_kind,
        chat_name: channel.name.clone(),
        sender,
        message: MessageId::new(id),
        sent_at: snowflake::unix_seconds(id),
        content,
    }
}

/// Discord leaves `@everyone`, which has the server's id, out of a member's roles.
pub(super) fn add_everyone_role(sender: &mut Sender, guild: Option<discord::GuildId>) {
    sender.roles.splice(..0, guild.map(|guild| guild.to_string()));
}

pub(super) fn sender(user: &User, nick: Option<&str>, roles: &[RoleId]) -> Sender {
    Sender {
        id: UserId::new(user.id),
        name: nick.unwrap_or(user.display_name()).to_owned(),
        is_bot: user.bot,
        roles: roles.iter().map(RoleId::to_string).collect(),
    }
}

pub(super) fn post(me: Me, channel: &Channel, message: &Message, edited: bool) -> Inbound {
    let mut ours = vec![format!("<@{}>", me.user), format!("<@!{}>", me.user)];
    ours.extend(me.role.map(|role| format!("<@&{role}>")));
    let mentioned = ours.iter().any(|mention| message.content.contains(mention));
    let words = ours.iter().fold(message.content.clone(), |words, mention| words.replace(mention, ""));

    let forwarded = message.message_snapshots.iter().flat_map(|snapshot| &snapshot.attachments);
    let attachments: Vec<_> =
        message.attachments.iter().chain(forwarded).map(|file| files::attachment(message, file)).collect();
    let replied_to = message.referenced_message.as_deref();
    let mut text = describe(message, &words);
    if text.is_empty() && attachments.is_empty() {
        let what = if mentioned { "a mention with no text" } else { "a message that cannot be read" };
        text = format!("[{what}]");
    }
    let post = Post {
        addressed: mentioned || replied_to.is_some_and(|other| other.author.id == me.user),
        may_be_command: is_command(&text),
        text,
        quote: replied_to.map(|other| Quote {
            author: Some(other.author.display_name().to_owned()),
            text: describe(other, &other.content),
        }),
        attachments,
        album: None,
        edited,
    };
    let member = message.member.as_deref();
    let roles = member.map_or(&[][..], |member| &member.roles);
    let sender = sender(&message.author, member.and_then(|member| member.nick.as_deref()), roles);
    let mut event = event(message.id.get(), channel, sender, Content::Post(post));
    if let Some(at) = message.edited_timestamp.filter(|_| edited) {
        (event.key, event.sent_at) = (EventKey::new(format!("{}:{at}", message.id)), at.unix_timestamp());
    }
    event
}

/// `/name`, but not a path.
pub(super) fn is_command(text: &str) -> bool {
    let name = text.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    name.is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)))
}

/// The words with people's names in them, and a line for each thing that has none.
fn describe(message: &Message, words: &str) -> String {
    let mut lines = vec![named(words, &message.mentions)];
    lines.extend(extras(&message.sticker_items, &message.embeds));
    if let Some(poll) = &message.poll {
        let answers: Vec<_> =
            poll.answers.iter().filter_map(|answer| answer.poll_media.text.as_deref()).collect();
        lines.push(format!(
            "[poll: {} ({})]",
            poll.question.text.as_deref().unwrap_or_default(),
            answers.join(" / ")
        ));
    }
    for snapshot in &message.message_snapshots {
        // The label comes first, so that forwarded words never count as a command.
        lines.extend(["[forwarded]".to_owned(), named(&snapshot.content, &snapshot.mentions)]);
        lines.extend(extras(&snapshot.sticker_items, &snapshot.embeds));
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

fn extras(stickers: &[StickerItem], embeds: &[Embed]) -> Vec<String> {
    // Other embeds are previews of links in the text.
    let cards = embeds.iter().filter(|embed| embed.kind.as_deref() == Some("rich")).map(|embed| {
        let fields = embed.fields.iter().map(|field| format!("{}: {}", field.name, field.value));
        let words: Vec<_> = embed.title.iter().chain(&embed.description).cloned().chain(fields).collect();
        format!("[card: {}]", words.join("; "))
    });
    stickers.iter().map(|sticker| format!("[sticker: {}]", sticker.name)).chain(cards).collect()
}

fn named(words: &str, people: &[User]) -> String {
    let mut pieces = words.trim().split("<@");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let mention = piece.trim_start_matches('!').split_once('>').and_then(|(id, rest)| {
            Some((people.iter().find(|person| id.parse() == Ok(person.id))?.display_name(), rest))
        });
        match mention {
            Some((name, rest)) => text + "@" + name + rest,
            None => text + "<@" + piece,
        }
    })
}
